#include <stdio.h>
#include <stdlib.h>

int main(void) {
    void* block = malloc(1);
    printf("%p\n", block);
    free(block);
    return 0;
}
