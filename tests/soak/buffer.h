#pragma once

#include "tests/soak/device.h"
#include "tests/soak/pattern.h"

namespace soak {

// Memory with known contents, which are checked whenever it changes hands or size.
class Buffer : pinmalloc::Immovable {
  public:
    // An `unseen` mapping is made, changed and unmapped by inline system calls.
    enum class Kind { block, mapping, file, unseen };

    ~Buffer() { drop(); }

    // A forked child shares such a buffer with its parent.
    bool is_shared() const { return file_ >= 0; }

    void renew(Kind kind, Dice& dice);
    void resize(Dice& dice);
    // Puts new pages behind part of a mapping. A block has no such call.
    void replace_pages(Dice& dice);
    void transfer(Device& device, Dice& dice);
    void drop();

  private:
    // Of a huge buffer only the start is used, which keeps the soak quick.
    Memory used() const { return {start_, std::min(size_, Pattern::longest)}; }
    const char* name() const;
    void allocate(Dice& dice);
    void refill(Dice& dice);
    void check(Bytes size) const;

    Kind kind_ = Kind::block;
    char* start_ = nullptr;
    Bytes size_ = 0;
    int file_ = -1;
    Pattern contents_;
};

}  // namespace soak
