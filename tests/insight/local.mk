TESTS += tests/insight/statistics_test.sh
EXTRA_DIST += tests/insight/grower.c tests/insight/no_exchange.c tests/insight/statistics_test.sh

if MANAGER_BUNDLED
TESTS += tests/insight/profile_test.sh
endif
EXTRA_DIST += \
    tests/insight/holder.c \
    tests/insight/languages.cc tests/insight/languages.f90 \
    tests/insight/loser.c \
    tests/insight/profile_test.sh
