/* Preloaded in a test host, this does for its programs what binfmt_misc would do for the whole machine. */
#define _GNU_SOURCE
#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

static int is_elf(const char *path) {
    char start[SELFMAG] = {0};
    int file = open(path, O_RDONLY);
    ssize_t count = read(file, start, SELFMAG);
    close(file);
    return count == SELFMAG && memcmp(start, ELFMAG, SELFMAG) == 0;
}

int execve(const char *path, char *const words[], char *const environment[]) {
    syscall(SYS_execve, path, words, environment);
    if (errno != ENOEXEC || words[0] == NULL || !is_elf(path)) return -1;

    size_t count = 0;
    while (words[count]) count++;
    const char *emulated[count + 4];
    emulated[0] = "/usr/local/bin/qemu-aarch64-static";
    emulated[1] = "-0";
    emulated[2] = words[0];
    emulated[3] = path;
    memcpy(emulated + 4, words + 1, count * sizeof *words);
    return syscall(SYS_execve, emulated[0], emulated, environment);
}
