// How the programs of checkpoints_test.sh show that they are alive, and learn when to stop.
#pragma once

#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstring>

namespace test {

[[noreturn]] inline void give_up(const char* why) {
    fprintf(stderr, "%s\n", why);
    _exit(1);
}

inline bool holds_only(const unsigned char* bytes, std::size_t size, unsigned char value) {
    return size == 0 || (bytes[0] == value && memcmp(bytes, bytes + 1, size - 1) == 0);
}

// Makes the folder `alive` after each round: DMTCP would save and restore a file that is open.
template <typename Round>
void run_rounds(Round round) {
    while (access("stop", F_OK) != 0) {
        round();
        mkdir("alive", 0777);
    }
}

inline void finish() { mkdir("finished", 0777); }

}  // namespace test
