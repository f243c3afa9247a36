/* Finds the number below a limit whose Collatz sequence is longest. It knows nothing about checkpoints. */
#include <stdio.h>
#include <stdlib.h>

int main(int argc, char **argv) {
    unsigned long limit = argc > 1 ? strtoul(argv[1], NULL, 10) : 1000000, best = 1, most = 0;
    FILE *records = fopen("records.txt", "w");
    if (!records) {
        perror("records.txt");
        return 1;
    }
    for (unsigned long start = 1; start < limit; start++) {
        unsigned long steps = 0;
        for (unsigned long n = start; n != 1; steps++) n = n % 2 ? 3 * n + 1 : n / 2;
        if (steps > most) {
            best = start;
            most = steps;
            fprintf(records, "%lu %lu\n", best, most);
        }
    }
    printf("%lu takes %lu steps\n", best, most);
    return fclose(records) != 0;
}
