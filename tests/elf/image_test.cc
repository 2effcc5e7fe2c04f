// Which loaded object an address belongs to. This program is linked with gaps between its segments,
// as Enterprise Linux 8's loader is.
#include "elf/image.h"

#include <sys/mman.h>

#include "tests/support/test.h"

using namespace pinmalloc;
using namespace pinmalloc::elf;

namespace {

int variable = 1;

}  // namespace

TEST(what_is_mapped_between_an_objects_segments_is_not_part_of_it) {
    const std::optional<Image> program = image_at(&variable);
    if (!program) ck_abort_msg("the program was not found");
    REQUIRE(*program->path() == '\0');
    int strangers = 0;
    for (Address page = program->range().begin; page < program->range().end; page += page_size()) {
        const bool was_vacant =
            mmap(pointer_to(page), page_size(), PROT_READ,
                 MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE, -1, 0) == pointer_to(page);
        REQUIRE(image_at(pointer_to(page)).has_value() == !was_vacant);
        strangers += was_vacant ? 1 : 0;
    }
    if (strangers == 0) test::skip("this kernel leaves no gaps in a program");
}
