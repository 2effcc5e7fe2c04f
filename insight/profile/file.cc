#include "insight/profile/file.h"

#include <cinttypes>
#include <type_traits>

namespace pinmalloc::profile {
namespace {

// printf would take most of the time.
template <typename... Parts>
void put(Output& output, Parts... parts) {
    const auto put_part = [&](auto part) {
        if constexpr (std::is_integral_v<decltype(part)>) {
            output.put_number<10>(part);
        } else {
            output.put(part);
        }
    };
    (put_part(parts), ...);
}

// The second pair is for all that was ever allocated. pprof leaves it out if it equals the first.
void put_amount(Output& output, Amount amount) {
    put(output, amount.blocks, ": ", amount.bytes, " [", amount.blocks, ": ", amount.bytes, "] @");
}

}  // namespace

void write_profile(Output& output, Comment comment, Moment moment, const Sites& sites,
                   const Objects& objects) {
    const auto in_use = [&](const Site* site) {
        return moment == Moment::peak ? sites.at_peak(*site) : site->live;
    };
    Amount total;
    for (const Site* site : sites.all()) {
        total.bytes += in_use(site).bytes;
        total.blocks += in_use(site).blocks;
    }
    output.put("heap profile: ");
    put_amount(output, total);
    output.put(" heapprofile\n# pinmalloc ");
    comment.write(output, comment.context);
    if (sites.shortened() != 0) put(output, "# shortened ", sites.shortened(), "\n");

    for (const Site* site : sites.all()) {
        if (!sites.has_figures(*site)) continue;
        put(output, "# exit ", site->live.bytes, " released ", site->released, " lost ",
            site->registrations_lost, "\n");
        put_amount(output, in_use(site));
        for (const Address& frame : site->stack.frames()) {
            // gperftools' pprof steps back from each return address to its call, but for the first.
            output.put(" 0x");
            output.put_number<16>(&frame == site->stack.room.data() ? frame - 1 : frame);
        }
        output.put("\n");
    }

    output.put("\nMAPPED_LIBRARIES:\n");
    objects.for_each([&](const Object& object) {
        output.print("%08" PRIxPTR "-%08" PRIxPTR " r-xp %08zx 00:00 %" PRIu64 " ",
                     object.code.begin + object.shift, object.code.end + object.shift,
                     object.file_offset, object.fingerprint);
        output.put(object.path.data());
        output.put("\n");
    });
    output.put("# end\n");
}

}  // namespace pinmalloc::profile
