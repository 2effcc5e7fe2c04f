#pragma once

#include <jansson.h>

#include <memory>

namespace pinmalloc::tools {

struct DropJson {
    void operator()(json_t* value) const { json_decref(value); }
};
using Json = std::unique_ptr<json_t, DropJson>;

}  // namespace pinmalloc::tools
