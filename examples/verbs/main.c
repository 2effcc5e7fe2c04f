/* Moves and verifies data through cached registrations, with or without the handler that keeps the
 * cache correct. Build a copy of this folder with:
 *
 *     cc *.c $(pkg-config --cflags --libs pinmalloc libibverbs) -o free-handler */
#include <err.h>
#include <getopt.h>
#include <malloc.h>
#include <pinmalloc/pinmalloc.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "loopback.h"
#include "mr_cache.h"

enum { LENGTH = 1 << 20, ROUNDS = 12, ROUNDS_PER_TRIM = 3 };

struct options {
    const char* device;
    uint8_t port;
    uint8_t gid_index;
    bool fork_init;
    bool no_handler;
};

static struct options parse_options(int argc, char** argv) {
    static const char usage[] =
        "options: [-d DEVICE] [-i PORT] [-g GID-INDEX] [--fork-init] [--no-handler]";
    static const struct option names[] = {
        {"fork-init", no_argument, NULL, 'f'}, {"no-handler", no_argument, NULL, 'n'}, {0}};
    struct options options = {.port = 1};
    for (int option = 0; (option = getopt_long(argc, argv, "d:i:g:", names, NULL)) != -1;) {
        switch (option) {
            case 'd': options.device = optarg; break;
            case 'i': options.port = loopback_number(optarg); break;
            case 'g': options.gid_index = loopback_number(optarg); break;
            case 'f': options.fork_init = true; break;
            case 'n': options.no_handler = true; break;
            default: errx(BAD_USAGE, "%s", usage);
        }
    }
    if (optind < argc) errx(BAD_USAGE, "%s", usage);
    return options;
}

static struct ibv_sge registered(const struct loopback* link, void* buffer) {
    const struct ibv_mr* mr = mr_cache_get(link->pd, buffer, LENGTH);
    if (mr == NULL) err(EXIT_FAILURE, "cannot register a buffer");
    return (struct ibv_sge){.addr = (uintptr_t)buffer, .length = LENGTH, .lkey = mr->lkey};
}

/* The child releases pages that the parent has registered. */
static void run_a_child(void* buffer) {
    const pid_t child = fork();
    if (child == 0) {
        free(buffer);
        malloc_trim(0);
        _exit(EXIT_SUCCESS);
    }
    int status = -1;
    if (child < 0 || waitpid(child, &status, 0) != child) err(EXIT_FAILURE, "fork");
    if (status != 0) errx(EXIT_FAILURE, "the child failed");
}

static bool transfer_is_correct(const struct loopback* link, int pattern, bool with_child) {
    char* from = malloc(LENGTH);
    char* to = malloc(LENGTH);
    if (from == NULL || to == NULL) err(EXIT_FAILURE, "malloc");
    memset(from, pattern, LENGTH);
    memset(to, 0, LENGTH);
    const struct ibv_sge source = registered(link, from);
    const struct ibv_sge target = registered(link, to);
    if (with_child) run_a_child(from);
    loopback_transfer(link, source, target);
    const bool correct = memcmp(from, to, LENGTH) == 0;
    free(from);
    free(to);
    return correct;
}

int main(int argc, char** argv) {
    const struct options options = parse_options(argc, argv);
    if (options.fork_init && ibv_fork_init() != 0) errx(EXIT_FAILURE, "ibv_fork_init failed");
    if (!options.no_handler && mr_cache_watch_releases() != 0) {
        errx(EXIT_FAILURE, "%s", pinmalloc_last_error());
    }
    const struct loopback link = loopback_open(options.device, options.port, options.gid_index);
    int corrupt = 0;
    for (int round = 1; round <= ROUNDS; ++round) {
        corrupt += !transfer_is_correct(&link, round, options.fork_init && round == ROUNDS);
        /* The heap would retain so little for ever. A larger program gets its releases unasked. */
        if (round % ROUNDS_PER_TRIM == 0) malloc_trim(0);
    }
    printf("%d transfers, %u registrations, %d corrupt\n", ROUNDS, mr_cache_registrations_made(),
           corrupt);
    mr_cache_close();
    loopback_close(&link);
    return corrupt == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
