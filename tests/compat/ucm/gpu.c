/* Stands in for a GPU's driver. Linked with libucm, it is also UCX's module for that driver, which
 * raises its events through a function that only UCX's own library has. */
#include <ucm/api/ucm.h>

void ucm_event_dispatch(ucm_event_type_t type, ucm_event_t* event) __attribute__((weak));

void free_on_device(void* address, size_t size) {
    ucm_event_t event = {.mem_type = {.address = address, .size = size}};
    ucm_event_dispatch(UCM_EVENT_MEM_TYPE_FREE, &event);
}
