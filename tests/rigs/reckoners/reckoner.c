/* Stirs each number of its input into a large table, and appends what comes of it. Dawdles until `go` exists. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { CELLS = 1 << 19, STIRS = 5000 };

int main(void) {
    double *table = calloc(CELLS, sizeof *table), sum = 0;
    FILE *input = fopen("input", "r"), *diary = fopen("diary", "a");
    if (!table || !input || !diary) return 1;
    for (long number, place = 0; fscanf(input, "%ld", &number) == 1;) {
        for (int stir = 0; stir < STIRS; stir++) {
            place = (place * 5 + number) % CELLS;
            sum += table[place] = sin(table[place] + sum + number);
        }
        printf("%ld %a\n", number, sum);
        fprintf(diary, "%ld %a\n", place, sum);
        if (number % 3 == 0) fflush(NULL);
        if (access("go", F_OK)) usleep(100000);
    }
    return 0;
}
