/* For releases.c. */
char buffer[1 << 20];
