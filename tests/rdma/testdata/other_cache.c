/* The program uses UCX itself, as its MPI library would, and sends from symmetric memory whose pages are then replaced.
   With a stale registration in its cache, the device would send the old ones. */
#include "common.h"
#include <ucp/api/ucp.h>

enum { BLOCK = 64 << 20, AT = 8 << 20, BYTES = 256 << 10 };

static ucp_worker_h worker;
static ucp_ep_h itself;
static ucp_rkey_h key;
static char received[BYTES];

static void connect_to_itself(void) {
    ucp_context_h context;
    CHECK(ucp_init(&(ucp_params_t){.field_mask = UCP_PARAM_FIELD_FEATURES, .features = UCP_FEATURE_RMA}, NULL, &context) == UCS_OK);
    CHECK(ucp_worker_create(context, &(ucp_worker_params_t){0}, &worker) == UCS_OK);
    ucp_address_t *address;
    size_t length;
    CHECK(ucp_worker_get_address(worker, &address, &length) == UCS_OK);
    CHECK(ucp_ep_create(worker, &(ucp_ep_params_t){.field_mask = UCP_EP_PARAM_FIELD_REMOTE_ADDRESS, .address = address}, &itself) == UCS_OK);

    ucp_mem_map_params_t target = {
        .field_mask = UCP_MEM_MAP_PARAM_FIELD_ADDRESS | UCP_MEM_MAP_PARAM_FIELD_LENGTH, .address = received, .length = BYTES};
    ucp_mem_h registration;
    void *packed;
    CHECK(ucp_mem_map(context, &target, &registration) == UCS_OK);
    CHECK(ucp_rkey_pack(context, registration, &packed, &length) == UCS_OK);
    CHECK(ucp_ep_rkey_unpack(itself, packed, &key) == UCS_OK);
}

static void complete(ucs_status_ptr_t request) {
    CHECK(!UCS_PTR_IS_ERR(request));
    if (!request) return;
    while (ucp_request_check_status(request) == UCS_INPROGRESS) ucp_worker_progress(worker);
    CHECK(ucp_request_check_status(request) == UCS_OK);
    ucp_request_free(request);
}

static void check_sending(const char *source) {
    ucp_request_param_t plain = {0};
    complete(ucp_put_nbx(itself, source, BYTES, (uintptr_t)received, key, &plain));
    complete(ucp_ep_flush_nbx(itself, &plain));
    CHECK(memcmp(received, source, BYTES) == 0);
}

/* Returns a new block, after sending from it and from this PE's view of the next one's. */
static char *send_from_new_block(void) {
    static char value;
    char *block = shmem_malloc(BLOCK);
    value += 2;
    memset(block + AT, value + shmem_my_pe(), BYTES);
    shmem_barrier_all();
    check_sending(block + AT);
    check_sending(shmem_ptr(block + AT, (shmem_my_pe() + 1) % shmem_n_pes()));
    shmem_barrier_all();
    return block;
}

int main(void) {
    shmem_init();
    connect_to_itself();
    char *first = send_from_new_block();
    shmem_free(first);
    CHECK(send_from_new_block() == first);
    shmem_finalize();
    shmem_init();
    CHECK(send_from_new_block() == first);
    return pass();
}
