// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// Framing of vfio-user messages.
#include "message_reader.hpp"

#include <cstring>

namespace nohca::vfio {

Bytes MessageReader::space() {
    std::memmove(buffer_.data(), buffer_.data() + begin_, end_ - begin_);
    for (Passed& each : passed_)
        each.end -= begin_;
    end_ -= std::exchange(begin_, 0);
    return Bytes(buffer_).subspan(end_);
}

void MessageReader::received(size_t count, std::vector<os::Descriptor> descriptors) {
    end_ += count;
    for (os::Descriptor& descriptor : descriptors)
        passed_.push_back({end_, std::move(descriptor)});
}

std::expected<std::optional<Message>, const char*> MessageReader::next() {
    if (passed_.size() > 2 * size_t{max_descriptors})
        return std::unexpected("it passed too many file descriptors");
    if (end_ - begin_ < sizeof(Header))
        return std::nullopt;
    const auto header = load_from<Header>(&buffer_[begin_]);
    if (header.size < sizeof(Header) || header.size > max_message)
        return std::unexpected("it does not speak vfio-user: a message has an impossible size");
    if (end_ - begin_ < header.size)
        return std::nullopt;

    Message message{header, Bytes(buffer_).subspan(begin_, header.size).subspan(sizeof(Header))};
    begin_ += header.size;
    auto each = passed_.begin();
    for (; each != passed_.end() && each->end <= begin_; ++each)
        message.descriptors.push_back(std::move(each->descriptor));
    passed_.erase(passed_.begin(), each);
    return message;
}

} // namespace nohca::vfio
