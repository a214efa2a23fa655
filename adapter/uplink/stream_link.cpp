// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// A wire over a stream socket.
#include <cstring>

#include <sys/uio.h>

#include "link.hpp"

namespace nohca::uplink {
namespace {

class StreamLink final : public Link {
public:
    StreamLink(os::Descriptor socket, fabric::Switch& fabric, os::Poller& poller)
        : Link(std::move(socket), fabric, poller) {}

private:
    /// QEMU's own limit. The port drops what is too long for it, but more is another protocol.
    static constexpr size_t longest = 4096 + 65536;
    static constexpr size_t batch = 256;

    Flow read() override {
        std::memmove(input_.data(), input_.data() + begin_, filled_ - begin_);
        filled_ -= std::exchange(begin_, 0);
        const ssize_t count = ::read(descriptor_.get(), &input_[filled_], input_.size() - filled_);
        if (count < 0)
            failed();
        else if (count == 0)
            end_ = "the peer has closed it";
        else
            filled_ += count;
        return offer();
    }

    Flow offer() override {
        while (filled_ - begin_ >= sizeof(be32)) {
            const size_t length = load_from<be32>(&input_[begin_]);
            const size_t start = begin_ + sizeof(be32);
            if (length > longest) {
                end_ = "the peer does not speak QEMU's stream protocol";
                break;
            }
            if (filled_ - start < length)
                break;
            if (!port_.receive(Bytes(input_).subspan(start, length)))
                return Flow::blocked;
            begin_ = start + length;
        }
        return Flow::open;
    }

    Flow write() override {
        const std::span<ConstBytes> frames = port_.peek(frames_);
        size_t count = 0;
        size_t skip = written_;
        size_t total = 0;
        for (size_t i = 0; i < frames.size(); ++i) {
            lengths_[i] = frames[i].size();
            for (ConstBytes piece : {bytes_of(std::as_const(lengths_[i])), frames[i]}) {
                const size_t skipped = std::min(skip, piece.size());
                skip -= skipped;
                piece = piece.subspan(skipped);
                pieces_[count++] = {const_cast<std::byte*>(piece.data()), piece.size()};
                total += piece.size();
            }
        }

        const ssize_t taken = writev(descriptor_.get(), pieces_.data(), static_cast<int>(count));
        if (taken < 0)
            return failed();
        written_ += taken;
        size_t whole = 0;
        while (whole < frames.size() && written_ >= sizeof(be32) + frames[whole].size())
            written_ -= sizeof(be32) + frames[whole++].size();
        port_.sent(whole);
        return static_cast<size_t>(taken) == total ? Flow::open : Flow::blocked;
    }

    std::array<std::byte, 256 * 1024> input_;
    size_t begin_ = 0;
    size_t filled_ = 0;

    std::array<ConstBytes, batch> frames_;
    std::array<be32, batch> lengths_;
    std::array<iovec, 2 * batch> pieces_;
    size_t written_ = 0; ///< of the first frame, with its length
};

} // namespace

std::unique_ptr<Link> stream_link(os::Descriptor socket, fabric::Switch& fabric,
                                  os::Poller& poller) {
    return std::make_unique<StreamLink>(std::move(socket), fabric, poller);
}

} // namespace nohca::uplink
