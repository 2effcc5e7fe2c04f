/* A queue pair that is connected to itself. Any failure ends the program with a message. */
#ifndef LOOPBACK_H
#define LOOPBACK_H

#include <infiniband/verbs.h>

struct loopback {
    struct ibv_context* context;
    struct ibv_pd* pd;
    struct ibv_cq* cq;
    struct ibv_qp* qp;
};

enum { BAD_USAGE = 2 };

/* A port or an index, from the command line. */
uint8_t loopback_number(const char* text);
/* A NULL `device` is the first one. */
struct loopback loopback_open(const char* device, uint8_t port, uint8_t gid_index);
void loopback_transfer(const struct loopback* link, struct ibv_sge from, struct ibv_sge to);
void loopback_write(const struct loopback* link, struct ibv_sge from, void* to, uint32_t rkey);
void loopback_close(const struct loopback* link);

#endif
