/* Runs the errands named by its arguments, and prints how each went. */
#include <dirent.h>
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void leave(int signal) { _exit(85); }
static void notice(int signal) { write(1, "signal\n", 7); }

static int errand(const char *verb, const char *name, const char *other) {
    struct stat details;
    struct dirent **names;
    FILE *file;
    if (!strcmp(verb, "read")) {
        if (!(file = fopen(name, "r"))) return -1;
        for (int byte; (byte = getc(file)) != EOF;) putchar(byte);
        return fclose(file);
    }
    if (!strcmp(verb, "digest")) {
        unsigned long digest = 0;
        if (!(file = fopen(name, "r"))) return -1;
        for (int byte; (byte = getc(file)) != EOF;) digest = (digest * 256 + byte) % 1000000007;
        return printf("%lu", digest), fclose(file);
    }
    if (!strcmp(verb, "add")) return (file = fopen(name, "a")) ? fputs(other, file), fclose(file) : -1;
    if (!strcmp(verb, "size")) return stat(name, &details) ? -1 : printf("%ld", (long)details.st_size);
    if (!strcmp(verb, "list")) {
        int count = scandir(name, &names, NULL, alphasort);
        for (int each = 0; each < count; each++)
            if (names[each]->d_name[0] != '.') printf("%s,", names[each]->d_name);
        return count;
    }
    if (!strcmp(verb, "await")) {
        while (access(name, F_OK)) usleep(10000);
        return 0;
    }
    if (!strcmp(verb, "move")) return rename(name, other);
    if (!strcmp(verb, "link")) return symlink(name, other);
    if (!strcmp(verb, "remove")) return remove(name);
    if (!strcmp(verb, "mkdir")) return mkdir(name, 0777);
    if (!strcmp(verb, "enter")) return chdir(name);
    abort();
}

int main(int count, char **arguments) {
    if (!getenv("IDLEPOOL_IMAGE")) sigaction(SIGUSR2, &(struct sigaction){.sa_handler = leave}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = notice}, NULL);
    setbuf(stdout, NULL);
    for (int each = 1; each < count; each++) {
        char *verb = strtok(arguments[each], ":"), *name = strtok(NULL, ":"), *other = strtok(NULL, ":");
        if (errand(verb, name, other) < 0) printf("%s", strerror(errno));
        puts(";");
    }
}
