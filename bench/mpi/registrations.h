#pragma once

/* How often this process has registered memory with a verbs device. Link with -rdynamic. */
long registrations(void);
