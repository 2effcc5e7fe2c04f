// C++ calls Fortran, which allocates, and calls C++ again.
#include <map>
#include <vector>

extern "C" void solve();

namespace mesh {

template <typename T>
[[gnu::noinline]] void refine(std::map<int, std::vector<T>>& cells) {
    for (int i = 0; i < 20000; ++i) cells[i].resize(256);
}

}  // namespace mesh

extern "C" void build_mesh() {
    std::map<int, std::vector<double>> cells;
    mesh::refine(cells);
}

int main() { solve(); }
