#pragma once

#include <unistd.h>

#include <cstdlib>

// Turns a setting on for a whole test program. Settings are read before main, so it starts again.
#define WITH_SETTING(name)                                                                   \
    [[gnu::constructor]] static void restart_with_setting(int /*count*/, char** arguments) { \
        if (getenv(name) != nullptr) return;                                                 \
        setenv(name, "on", 1);                                                               \
        execv("/proc/self/exe", arguments);                                                  \
    }
