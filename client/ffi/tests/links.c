// Runs both ends of molded streams over socket pairs. tests/ffi.rs runs it.
// Usage: links TRUST_TEXT CACHE_FOLDER_WITH_A_BUNDLE

#include <pthread.h>
#include <sys/socket.h>
#include <unistd.h>

#include "require.h"

static mb_acceptor *acceptor;

// Answers "ping" with "pong", and gives the outcome of the link.
static void *bridge(void *socket) {
    mb_link *link;
    int fd;
    char word[5] = {0};
    mb_status status = mb_accept(acceptor, *(int *)socket, &fd, &link);
    close(*(int *)socket);
    if (status == MB_OK) {
        FAILS(mb_link_begin_visit(link), MB_BAD_ARGUMENT, "only a client's");
        REQUIRE(recv(fd, word, 5, MSG_WAITALL) == 4 && !strcmp(word, "ping"));
        REQUIRE(write(fd, "pong", 4) == 4 && close(fd) == 0);
        status = mb_link_wait(link);
    }
    return (void *)(intptr_t)status;
}

static void converse(const char *line, mb_status outcome) {
    int ends[2], fd;
    pthread_t thread;
    mb_link *link;
    char word[5] = {0};
    void *at_bridge;
    REQUIRE(socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0);
    REQUIRE(pthread_create(&thread, NULL, bridge, &ends[1]) == 0);
    REQUIRE(mb_connect_over(ends[0], line, "links-cache", MB_LEVEL_FAST, &fd, &link) == outcome);
    close(ends[0]);
    if (outcome == MB_OK) {
        OK(mb_link_begin_visit(link));
        REQUIRE(write(fd, "ping", 4) == 4 && shutdown(fd, SHUT_WR) == 0);
        REQUIRE(recv(fd, word, 5, MSG_WAITALL) == 4 && !strcmp(word, "pong") && close(fd) == 0);
        OK(mb_link_end_visit(link));
        OK(mb_link_wait(link));
    } else {
        REQUIRE(fd == -1 && link == NULL && strstr(mb_last_error(), "secret is wrong"));
    }
    REQUIRE(pthread_join(thread, &at_bridge) == 0 && (intptr_t)at_bridge == outcome);
}

// None of these gets as far as a connection.
static void mistakes(const char *line) {
    mb_link *link;
    int fd;
    IS_NULL(mb_connect(NULL, "c", 0, &fd, &link), "bridge_line");
    IS_NULL(mb_connect(line, NULL, 0, &fd, &link), "cache");
    IS_NULL(mb_connect(line, "c", 0, NULL, &link), "fd");
    IS_NULL(mb_connect(line, "c", 0, &fd, NULL), "out");
    FAILS(mb_connect("obfs4", "c", 0, &fd, &link), MB_BAD_ARGUMENT, "Bridge line is unusable");
    FAILS(mb_connect(line, "c", MB_PLAN_PAPER, &fd, &link), MB_BAD_ARGUMENT, "only choose a level");
    FAILS(mb_connect_over(-1, line, "c", 0, &fd, &link), MB_BAD_ARGUMENT, "`socket`");
    FAILS(mb_accept(acceptor, STDOUT_FILENO, &fd, &link), MB_BAD_ARGUMENT, "`socket`");
    IS_NULL(mb_link_wait(NULL), "link");
    mb_link_free(NULL);
}

int main(int count, char **arguments) {
    REQUIRE(count == 3);
    mb_directory *directory;
    const char *words;
    char line[600];
    OK(mb_directory_open(arguments[1], arguments[2], &directory));
    OK(mb_acceptor_open("links-state", directory, &acceptor));
    mb_directory_free(directory);
    OK(mb_acceptor_words(acceptor, &words));
    snprintf(line, sizeof line, "Bridge mockingbird 127.0.0.1:1 %s", words);

    mistakes(line);
    converse(line, MB_OK);
    memset(strstr(line, "secret=") + strlen("secret="), '0', 32);
    converse(line, MB_NOT_CONNECTED);
    mb_acceptor_free(acceptor);
    puts("the links hold");
    return EXIT_SUCCESS;
}
