// SPDX-License-Identifier: GPL-2.0 OR BSD-2-Clause
// An intrusive list: joining and leaving never allocate and never fail.
#pragma once

#include <nohca/base/types.hpp>

namespace nohca {

/// A base class that lets an object be in one list of kind `Tag`. It leaves when destroyed.
template <class Tag>
class Link : Pinned {
public:
    Link() = default;
    ~Link() { unlink(); }

    bool linked() const { return next_ != this; }

    void unlink() {
        previous_->next_ = next_;
        next_->previous_ = previous_;
        previous_ = next_ = this;
    }

private:
    template <class, class>
    friend class List;

    void move_after(Link& place) {
        if (&place == this)
            return;
        unlink();
        previous_ = &place;
        next_ = place.next_;
        place.next_ = next_->previous_ = this;
    }

    Link* previous_ = this;
    Link* next_ = this;
};

/// A list of T, which derives from Link<Tag>. Adding an item takes it out of its present list.
template <class T, class Tag = T>
class List {
public:
    class Iterator {
    public:
        explicit Iterator(Link<Tag>* at) : at_(at) {}
        T& operator*() const { return static_cast<T&>(*at_); }
        void operator++() { at_ = at_->next_; }
        bool operator==(const Iterator&) const = default;

    private:
        Link<Tag>* at_;
    };

    Iterator begin() { return Iterator(head_.next_); }
    Iterator end() { return Iterator(&head_); }

    bool empty() const { return !head_.linked(); }
    T* front() const { return item(head_.next_); }
    T* back() const { return item(head_.previous_); }
    T* before(T& later) const { return item(link(later).previous_); }

    void push_front(T& added) { link(added).move_after(head_); }
    void push_back(T& added) { link(added).move_after(*head_.previous_); }
    void insert_after(T& place, T& added) { link(added).move_after(link(place)); }

    T* pop_front() {
        T* first = front();
        if (first)
            link(*first).unlink();
        return first;
    }

private:
    static Link<Tag>& link(T& object) { return object; }
    T* item(Link<Tag>* at) const { return at == &head_ ? nullptr : static_cast<T*>(at); }

    Link<Tag> head_;
};

} // namespace nohca
