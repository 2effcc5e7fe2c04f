#include "runtime/private_table.h"

#include "report/gate.h"
#include "report/last_error.h"
#include "runtime/watching.h"

namespace pinmalloc {
namespace {

int intercept(hooks::Interceptor* interceptor) {
    if (const Failure failure = runtime::start_watching()) return to_status(failure);
    hooks::Interceptor* held = nullptr;
    if (hooks::interceptor.compare_exchange_strong(held, interceptor) || held == interceptor)
        return 0;
    return to_status({EEXIST, "another library already intercepts the memory calls"});
}

}  // namespace

constinit const PrivateTable libpinmalloc{
    .join = join,
    .enter_gate = gate::enter,
    .leave_gate = gate::leave,
    .own_record = own_record,
    .current_record = current_record,
    .thread_records = &thread_records,
    .explain = explain,
    .to_status = to_status,
    .settings = settings,
    .tally = &process_tally,
    .intercept = intercept,
};

}  // namespace pinmalloc
