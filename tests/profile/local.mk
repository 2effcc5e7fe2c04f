TESTS += tests/profile/profile_test.sh
EXTRA_DIST += \
    tests/profile/holder.c \
    tests/profile/languages.cc tests/profile/languages.f90 \
    tests/profile/loser.c \
    tests/profile/profile_test.sh
