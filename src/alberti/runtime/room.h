// A buffer that grows.

#pragma once

#include <stdbool.h>
#include <string.h>

#include "memory.h"

typedef struct {
    void *data;
    size_t bytes;
} Room;

// Returns room for `count` items, with the contents kept. On failure it returns NULL, and the room
// stays as it was.
static inline void *make_room(Room *room, size_t count, size_t item_size) {
    const size_t needed = times(count, item_size);
    if (room->data && needed <= room->bytes)
        return room->data;
    const size_t grown = room->bytes + room->bytes / 2, bytes = needed > grown ? needed : grown;
    void *data = allocate(bytes);
    if (!data)
        return NULL;
    if (room->data)
        memcpy(data, room->data, room->bytes);
    release(room->data);
    *room = (Room){data, bytes};
    return data;
}
