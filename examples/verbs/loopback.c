#include "loopback.h"

#include <err.h>
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static void* made(void* object, const char* call) {
    if (object == NULL) err(EXIT_FAILURE, "%s", call);
    return object;
}

static void done(int error, const char* call) {
    if (error != 0) errx(EXIT_FAILURE, "%s: %s", call, strerror(error > 0 ? error : errno));
}

static struct ibv_context* open_device(const char* name) {
    struct ibv_device** devices = made(ibv_get_device_list(NULL), "no verbs device");
    struct ibv_device** device = devices;
    while (*device != NULL && name != NULL && strcmp(ibv_get_device_name(*device), name) != 0) {
        ++device;
    }
    if (*device == NULL) errx(EXIT_FAILURE, "no verbs device %s", name != NULL ? name : "at all");
    struct ibv_context* context = made(ibv_open_device(*device), "ibv_open_device");
    ibv_free_device_list(devices);
    return context;
}

static void connect_to_self(struct ibv_qp* qp, uint8_t port, uint8_t gid_index) {
    struct ibv_port_attr about;
    done(ibv_query_port(qp->context, port, &about), "ibv_query_port");
    struct ibv_qp_attr next = {
        .port_num = port,
        .qp_access_flags = IBV_ACCESS_REMOTE_WRITE,
        .path_mtu = about.active_mtu,
        .dest_qp_num = qp->qp_num,
        .ah_attr = {.dlid = about.lid,
                    .port_num = port,
                    .is_global = 1,
                    .grh = {.sgid_index = gid_index, .hop_limit = 1}},
        .timeout = 18,
        .retry_cnt = 7,
    };
    done(ibv_query_gid(qp->context, port, gid_index, &next.ah_attr.grh.dgid), "ibv_query_gid");
    const int fields[] = {
        [IBV_QPS_INIT] = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS,
        [IBV_QPS_RTR] = IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                        IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER,
        [IBV_QPS_RTS] = IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT | IBV_QP_RNR_RETRY | IBV_QP_SQ_PSN |
                        IBV_QP_MAX_QP_RD_ATOMIC,
    };
    for (next.qp_state = IBV_QPS_INIT; next.qp_state <= IBV_QPS_RTS; ++next.qp_state) {
        done(ibv_modify_qp(qp, &next, IBV_QP_STATE | fields[next.qp_state]), "ibv_modify_qp");
    }
}

uint8_t loopback_number(const char* text) {
    char* end = NULL;
    const unsigned long value = strtoul(text, &end, 10);
    if (end == text || *end != '\0' || value > UINT8_MAX) {
        errx(BAD_USAGE, "'%s' is not a number from 0 to 255", text);
    }
    return (uint8_t)value;
}

struct loopback loopback_open(const char* device, uint8_t port, uint8_t gid_index) {
    struct loopback link = {.context = open_device(device)};
    link.pd = made(ibv_alloc_pd(link.context), "ibv_alloc_pd");
    link.cq = made(ibv_create_cq(link.context, 2, NULL, NULL, 0), "ibv_create_cq");
    struct ibv_qp_init_attr wanted = {
        .send_cq = link.cq,
        .recv_cq = link.cq,
        .cap = {.max_send_wr = 1, .max_recv_wr = 1, .max_send_sge = 1, .max_recv_sge = 1},
        .qp_type = IBV_QPT_RC,
        .sq_sig_all = 1,
    };
    link.qp = made(ibv_create_qp(link.pd, &wanted), "ibv_create_qp");
    connect_to_self(link.qp, port, gid_index);
    return link;
}

static void wait_for_completions(const struct loopback* link, int pending) {
    while (pending > 0) {
        struct ibv_wc completion = {.status = IBV_WC_SUCCESS};
        const int found = ibv_poll_cq(link->cq, 1, &completion);
        if (found < 0) errx(EXIT_FAILURE, "ibv_poll_cq failed");
        if (completion.status != IBV_WC_SUCCESS) {
            errx(EXIT_FAILURE, "the transfer failed: %s", ibv_wc_status_str(completion.status));
        }
        pending -= found;
    }
}

void loopback_transfer(const struct loopback* link, struct ibv_sge from, struct ibv_sge to) {
    struct ibv_recv_wr receive = {.sg_list = &to, .num_sge = 1};
    struct ibv_send_wr send = {.sg_list = &from, .num_sge = 1, .opcode = IBV_WR_SEND};
    done(ibv_post_recv(link->qp, &receive, &(struct ibv_recv_wr*){NULL}), "ibv_post_recv");
    done(ibv_post_send(link->qp, &send, &(struct ibv_send_wr*){NULL}), "ibv_post_send");
    wait_for_completions(link, 2);
}

void loopback_write(const struct loopback* link, struct ibv_sge from, void* to, uint32_t rkey) {
    struct ibv_send_wr write = {.sg_list = &from,
                                .num_sge = 1,
                                .opcode = IBV_WR_RDMA_WRITE,
                                .wr.rdma = {.remote_addr = (uintptr_t)to, .rkey = rkey}};
    done(ibv_post_send(link->qp, &write, &(struct ibv_send_wr*){NULL}), "ibv_post_send");
    wait_for_completions(link, 1);
}

void loopback_close(const struct loopback* link) {
    done(ibv_destroy_qp(link->qp), "ibv_destroy_qp");
    done(ibv_destroy_cq(link->cq), "ibv_destroy_cq");
    done(ibv_dealloc_pd(link->pd), "ibv_dealloc_pd");
    done(ibv_close_device(link->context), "ibv_close_device");
}
