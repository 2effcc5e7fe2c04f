/* A plug-in with data to transfer, and a block that it frees while the loader's lock is held. */
#include "tests/soak/plugin.h"

#include <stdlib.h>

char plugin_data[plugin_data_size];
void* plugin_block;

__attribute__((constructor)) static void load(void) { plugin_block = malloc(1 << 20); }

__attribute__((destructor)) static void unload(void) { free(plugin_block); }

int __cxa_thread_atexit_impl(void (*destroy)(void*), void* object, void* in_plugin);

static void do_nothing(void* object) { (void)object; }

/* What a thread_local object with a destructor does. */
void stay_until_thread_exits(void) { __cxa_thread_atexit_impl(do_nothing, NULL, plugin_data); }
