#pragma once

#include <filesystem>
#include <string>
#include <vector>

namespace pinmalloc::tools {

std::filesystem::path own_path();

// For `run` and `compare`, with or without --verbs.
std::vector<std::string> libraries_for(bool verbs);

// Puts our libraries, named like "libpinmalloc", in front of those in LD_PRELOAD. Throws an Error
// if one is not installed.
void preload(const std::vector<std::string>& libraries);

// The same for any one library, as the loader is to find it.
void preload_file(const std::string& file);

// The entries of LD_PRELOAD.
std::vector<std::string> preloaded();

// Takes out those of pinmalloc, which a site or an outer command may have put there.
void stop_preloading();

}  // namespace pinmalloc::tools
