// Sends its input through a bridge over a molded stream, and prints what comes back.
// Usage: connect BRIDGE_LINE CACHE_FOLDER < REQUEST
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <unistd.h>
#include <mockingbird.h>

static int fail(const char *cause) { return fprintf(stderr, "%s\n", cause), 1; }

static void copy(int from, int to) {
    char bytes[4096];
    ssize_t count;
    while ((count = read(from, bytes, sizeof bytes)) > 0 && write(to, bytes, (size_t)count) > 0) {}
}

int main(int count, char **words) {
    if (count != 3) return fail("usage: connect BRIDGE_LINE CACHE_FOLDER < REQUEST");
    signal(SIGPIPE, SIG_IGN);
    int fd;
    mb_link *link;
    if (mb_connect(words[1], words[2], MB_PLAN_DEFAULT, &fd, &link)) return fail(mb_last_error());
    copy(STDIN_FILENO, fd);
    shutdown(fd, SHUT_WR);
    copy(fd, STDOUT_FILENO);
    close(fd);
    return mb_link_wait(link) == MB_OK ? 0 : fail(mb_last_error());
}
