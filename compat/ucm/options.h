#pragma once

#include "base/attributes.h"
#include "compat/ucm/abi.h"

extern "C" PINMALLOC_EXPORT pinmalloc::ucm::Options ucm_global_opts;
