// The headers that .ci/precompile compiles ahead: those that are both common and large.
#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

// The libraries are built without exceptions; the tests and the command use more.
#ifdef __cpp_exceptions
#include <deque>
#include <filesystem>
#include <fstream>
#include <map>
#include <random>
#include <sstream>
#include <thread>
#include <vector>
#endif
