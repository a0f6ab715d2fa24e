// Holds the library to what its header promises. tests/ffi.rs runs it under valgrind.
// Usage: contract TRUST_TEXT CACHE_FOLDER LISTED_SITE < BUNDLE

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

#include "require.h"

_Static_assert(sizeof(mb_client_frame) == 8 + 4 + 4 + 4 + 4, "no padding");
_Static_assert(sizeof(mb_bridge_frame) == 2 + 1 + 1, "no padding");
_Static_assert(sizeof(mb_bundle_info) == 5 * 8, "no padding");

static uint8_t bundle[4 << 20];
static size_t length;

static void opening(const char *trust, const char *cache) {
    mb_directory *directory = (mb_directory *)bundle;
    IS_NULL(mb_directory_open(NULL, cache, &directory), "trust");
    REQUIRE(directory == NULL);
    IS_NULL(mb_directory_open(trust, NULL, &directory), "cache");
    IS_NULL(mb_directory_open(trust, cache, NULL), "out");
    FAILS(mb_directory_open("\xff", cache, &directory), MB_BAD_UTF8, "`trust`");
    FAILS(mb_directory_open(trust, "caf\xe9", &directory), MB_BAD_UTF8, "`cache`");
    FAILS(mb_directory_open(trust, "", &directory), MB_BAD_ARGUMENT, "empty");
    FAILS(mb_directory_open("trust.toml", cache, &directory), MB_BAD_TRUST, "line 1");
    FAILS(mb_directory_open(trust, "/dev/null", &directory), MB_SYSTEM, "/dev/null");
}

static void installing(const mb_directory *directory) {
    mb_schedule *schedule;
    mb_bundle_info info;
    uint64_t wait;
    bool is_new;
    FAILS(mb_plan(directory, "example.org", 0, &schedule), MB_NO_BUNDLE, "no bundle");
    FAILS(mb_directory_info(directory, &info), MB_NO_BUNDLE, "no bundle");
    OK(mb_directory_next_refresh(directory, &wait));
    REQUIRE(wait == 0);

    IS_NULL(mb_directory_install(NULL, bundle, length, &is_new), "directory");
    IS_NULL(mb_directory_install(directory, NULL, length, &is_new), "bytes");
    IS_NULL(mb_directory_install(directory, bundle, length, NULL), "is_new");
    FAILS(mb_directory_install(directory, bundle, SIZE_MAX, &is_new), MB_BAD_ARGUMENT, "long");
    FAILS(mb_directory_install(directory, bundle, length - 1, &is_new), MB_REFUSED, "cut short");
    OK(mb_directory_install(directory, bundle, length, &is_new));
    REQUIRE(is_new);

    IS_NULL(mb_directory_info(NULL, &info), "directory");
    IS_NULL(mb_directory_info(directory, NULL), "info");
    IS_NULL(mb_directory_next_refresh(NULL, &wait), "directory");
    IS_NULL(mb_directory_next_refresh(directory, NULL), "seconds");
    OK(mb_directory_info(directory, &info));
    OK(mb_directory_next_refresh(directory, &wait));
    REQUIRE(wait > 3600 && wait < info.valid_until - info.valid_after);

    IS_NULL(mb_directory_correct_clock(NULL, 0), "directory");
    OK(mb_directory_correct_clock(directory, (int64_t)(info.valid_until - info.valid_after) + 1));
    OK(mb_plan_unnamed(directory, MB_PLAN_DEFAULT, &schedule));
    mb_schedule_free(schedule);
    OK(mb_directory_correct_clock(directory, (int64_t)(info.usable_until - info.valid_after) + 1));
    FAILS(mb_plan_unnamed(directory, MB_PLAN_DEFAULT, &schedule), MB_UNTIMELY, "expired");
    OK(mb_directory_correct_clock(directory, 0));
}

static void fetching(const mb_directory *directory) {
    const char *mirrors[] = {"http://mirror.onion", NULL, "\xc0", "mirror.example"};
    mb_fetcher *fetcher;
    bool is_new;
    IS_NULL(mb_fetcher_new(NULL, 1, MB_ROUTE_DIRECT, &fetcher), "mirrors");
    IS_NULL(mb_fetcher_new(mirrors, 2, MB_ROUTE_DIRECT, &fetcher), "mirrors[i]");
    IS_NULL(mb_fetcher_new(mirrors, 1, MB_ROUTE_DIRECT, NULL), "out");
    FAILS(mb_fetcher_new(mirrors, 0, MB_ROUTE_DIRECT, &fetcher), MB_BAD_ARGUMENT, "none was given");
    FAILS(mb_fetcher_new(mirrors + 2, 1, MB_ROUTE_DIRECT, &fetcher), MB_BAD_UTF8, "mirrors");
    FAILS(mb_fetcher_new(mirrors + 3, 1, MB_ROUTE_DIRECT, &fetcher), MB_BAD_ARGUMENT, "base URL");
    IS_NULL(mb_fetcher_new(mirrors, 1, NULL, &fetcher), "route");
    FAILS(mb_fetcher_new(mirrors, 1, "9050", &fetcher), MB_BAD_ARGUMENT, "with a port");
    OK(mb_fetcher_new(mirrors, 1, MB_ROUTE_DIRECT, &fetcher));
    IS_NULL(mb_directory_refresh(NULL, fetcher, &is_new), "directory");
    IS_NULL(mb_directory_refresh(directory, NULL, &is_new), "fetcher");
    IS_NULL(mb_directory_refresh(directory, fetcher, NULL), "is_new");
    // This is refused before any lookup or connection.
    FAILS(mb_directory_refresh(directory, fetcher, &is_new), MB_NOT_REFRESHED, "SOCKS port");
    mb_fetcher_free(fetcher);
}

static void planning(const mb_directory *directory, const char *listed) {
    mb_schedule *schedule;
    const uint32_t *bursts;
    size_t count, cells = 0;
    IS_NULL(mb_plan(NULL, listed, 0, &schedule), "directory");
    IS_NULL(mb_plan(directory, NULL, 0, &schedule), "site");
    IS_NULL(mb_plan(directory, listed, 0, NULL), "out");
    IS_NULL(mb_plan_unnamed(NULL, 0, &schedule), "directory");
    FAILS(mb_plan(directory, "secret\xff", 0, &schedule), MB_BAD_UTF8, "`site`");
    REQUIRE(!strstr(mb_last_error(), "secret"));
    FAILS(mb_plan(directory, "a secret", 0, &schedule), MB_BAD_ARGUMENT, "not a host name");
    REQUIRE(!strstr(mb_last_error(), "secret"));
    FAILS(mb_plan(directory, listed, true, &schedule), MB_BAD_ARGUMENT, "0x1");
    FAILS(mb_plan(directory, listed, 8, &schedule), MB_BAD_ARGUMENT, "0x8");
    FAILS(mb_plan_unnamed(directory, MB_LEVEL_LIGHT | MB_LEVEL_FAST, &schedule), MB_BAD_ARGUMENT, "level");
    FAILS(mb_plan(directory, "other.example", MB_PLAN_PAPER, &schedule), MB_UNPLANNABLE, "listed");
    FAILS(mb_plan(directory, listed, MB_PLAN_OPEN_WORLD, &schedule), MB_UNPLANNABLE, "Case II");

    OK(mb_plan(directory, listed, MB_PLAN_PAPER | MB_PLAN_HALF_DUPLEX, &schedule));
    IS_NULL(mb_schedule_bursts(NULL, &bursts, &count), "schedule");
    IS_NULL(mb_schedule_bursts(schedule, NULL, &count), "bursts");
    IS_NULL(mb_schedule_bursts(schedule, &bursts, NULL), "count");
    OK(mb_schedule_bursts(schedule, &bursts, &count));
    while (count > 0) {
        cells += bursts[--count];
    }
    REQUIRE(cells >= 50);
    mb_client_molder *client;
    FAILS(mb_client_new(&schedule, 0, &client), MB_UNPLANNABLE, "paper");
    REQUIRE(schedule != NULL);
    mb_schedule_free(schedule);
}

static void *plan_often(void *directory) {
    REQUIRE(*mb_last_error() == '\0');
    for (int visit = 0; visit < 10; visit++) {
        mb_schedule *schedule;
        OK(mb_plan(directory, "example.org", MB_PLAN_DEFAULT, &schedule));
        mb_schedule_free(schedule);
    }
    return NULL;
}

static void sharing(mb_directory *directory) {
    pthread_t threads[3];
    bool is_new;
    for (int at = 0; at < 3; at++) {
        REQUIRE(pthread_create(&threads[at], NULL, plan_often, directory) == 0);
    }
    OK(mb_directory_install(directory, bundle, length, &is_new));
    REQUIRE(!is_new);
    for (int at = 0; at < 3; at++) {
        REQUIRE(pthread_join(threads[at], NULL) == 0);
    }
}

static uint64_t hash_of_walks(const mb_directory *directory) {
    uint64_t hash = 0;
    for (int walk = 0; walk < 8; walk++) {
        mb_schedule *schedule;
        const uint32_t *bursts;
        size_t count;
        OK(mb_plan_unnamed(directory, MB_PLAN_DEFAULT, &schedule));
        for (OK(mb_schedule_bursts(schedule, &bursts, &count)); count > 0; count--) {
            hash = 31 * hash + bursts[count - 1];
        }
        mb_schedule_free(schedule);
    }
    return hash;
}

// This thread has planned before, so a random source that it kept would be copied.
static void forking(const mb_directory *directory) {
    int ends[2], status;
    REQUIRE(pipe(ends) == 0);
    pid_t child = fork();
    uint64_t own = hash_of_walks(directory), other;
    if (child == 0) {
        REQUIRE(write(ends[1], &own, sizeof own) == sizeof own);
        execlp("true", "true", (char *)NULL);
        _exit(EXIT_FAILURE);
    }
    REQUIRE(waitpid(child, &status, 0) == child && status == 0);
    REQUIRE(read(ends[0], &other, sizeof other) == sizeof other && other != own);
}

static void encoding(void) {
    const mb_client_frame up = {.order = MB_ORDER_CONTINUE, .offset = 1, .gap = 2, .value = 3, .real = 1};
    const mb_bridge_frame down = {.waiting = 0x0102, .your_turn = 1};
    mb_client_frame up_again;
    mb_bridge_frame down_again;
    mb_client_header order;
    mb_bridge_header report;
    OK(mb_client_frame_encode(&up, &order));
    OK(mb_bridge_frame_encode(&down, &report));
    REQUIRE(!memcmp(order.bytes, "\2\0\0\0\1\0\0\0\2\0\0\0\0\0\0\0\3\1", sizeof order));
    REQUIRE(!memcmp(report.bytes, "\1\1\2\0", sizeof report));
    OK(mb_client_frame_decode(&order, &up_again));
    OK(mb_bridge_frame_decode(&report, &down_again));
    REQUIRE(!memcmp(&up, &up_again, sizeof up) && !memcmp(&down, &down_again, sizeof down));
    order.bytes[0] = report.bytes[0] = 9;
    FAILS(mb_client_frame_decode(&order, &up_again), MB_BAD_FRAME, "unknown kind");
    FAILS(mb_bridge_frame_decode(&report, &down_again), MB_BAD_FRAME, "unknown kind");
}

static void client_end(mb_schedule *first, mb_schedule *second) {
    mb_client_molder *client, *other;
    mb_client_frame frame;
    mb_bridge_frame report = {0};
    uint64_t due;
    size_t room;
    bool send;
    IS_NULL(mb_client_new(NULL, 0, &client), "schedule");
    IS_NULL(mb_client_new(&first, 0, NULL), "out");
    OK(mb_client_new(&first, 0, &client));
    IS_NULL(mb_client_new(&first, 0, &other), "*schedule");

    IS_NULL(mb_client_set_round_trip(NULL, 0), "molder");
    IS_NULL(mb_client_set_ceiling(NULL, 1, 1), "molder");
    IS_NULL(mb_client_renew(client, &first), "*schedule");
    IS_NULL(mb_client_renew(NULL, &second), "molder");
    IS_NULL(mb_client_end_visit(NULL, 1), "molder");
    IS_NULL(mb_client_room(NULL, &room), "molder");
    IS_NULL(mb_client_room(client, NULL), "cells");
    IS_NULL(mb_client_push(NULL, 0, &due), "molder");
    IS_NULL(mb_client_push(client, 0, NULL), "next_poll");
    IS_NULL(mb_client_receive(client, 0, NULL, &due), "frame");
    IS_NULL(mb_client_poll(client, 0, NULL, &send, &due), "frame");
    IS_NULL(mb_client_poll(client, 0, &frame, NULL, &due), "send");
    FAILS(mb_client_poll(client, MB_NEVER, &frame, &send, &due), MB_BAD_ARGUMENT, "MB_NEVER");

    OK(mb_client_set_round_trip(client, 100000));
    OK(mb_client_set_ceiling(client, UINT32_MAX, 100));
    for (OK(mb_client_room(client, &room)); room > 0; room--) {
        OK(mb_client_push(client, 0, &due));
    }
    FAILS(mb_client_push(client, 0, &due), MB_QUEUE_FULL, "full");
    OK(mb_client_poll(client, 0, &frame, &send, &due));
    REQUIRE(send && frame.real && frame.order == MB_ORDER_BEGIN);
    OK(mb_client_push(client, 0, &due));
    OK(mb_client_receive(client, 0, &report, &due));

    uint64_t visit, later;
    IS_NULL(mb_client_begin_visit(NULL, 0, &visit, &due), "molder");
    IS_NULL(mb_client_begin_visit(client, 0, NULL, &due), "visit");
    OK(mb_client_begin_visit(client, 0, &visit, &due));
    OK(mb_client_begin_visit(client, 0, &later, &due));
    REQUIRE(visit != later && due != MB_NEVER);
    OK(mb_client_end_visit(client, visit));
    OK(mb_client_renew(client, &second));
    REQUIRE(second == NULL);
    mb_client_free(client);
}

static void bridge_end(void) {
    const mb_client_frame unknown = {.order = 5},
                          flood = {.order = MB_ORDER_BEGIN, .gap = 1, .value = UINT64_MAX},
                          huge = {.order = MB_ORDER_BEGIN, .gap = 100, .offset = UINT32_MAX};
    mb_bridge_molder *bridge;
    mb_bridge_frame frame;
    uint64_t due;
    size_t room;
    bool send;
    IS_NULL(mb_bridge_new(NULL), "out");
    OK(mb_bridge_new(&bridge));
    IS_NULL(mb_bridge_room(NULL, &room), "molder");
    IS_NULL(mb_bridge_push(NULL, 0, &due), "molder");
    IS_NULL(mb_bridge_push(bridge, 0, NULL), "next_poll");
    IS_NULL(mb_bridge_receive(bridge, 0, NULL, &due), "frame");
    IS_NULL(mb_bridge_poll(bridge, 0, NULL, &send, &due), "frame");
    IS_NULL(mb_bridge_poll(bridge, 0, &frame, NULL, &due), "send");
    FAILS(mb_bridge_receive(bridge, 0, &unknown, &due), MB_BAD_FRAME, "MB_ORDER_");
    FAILS(mb_bridge_receive(bridge, 0, &flood, &due), MB_BAD_FRAME, "rate");
    FAILS(mb_bridge_receive(bridge, 0, &huge, &due), MB_BAD_FRAME, "more slots");

    for (OK(mb_bridge_room(bridge, &room)); room > 0; room--) {
        OK(mb_bridge_push(bridge, 0, &due));
    }
    FAILS(mb_bridge_push(bridge, 0, &due), MB_QUEUE_FULL, "full");
    OK(mb_bridge_poll(bridge, 1000000, &frame, &send, &due));
    REQUIRE(!send && due == MB_NEVER);
    mb_bridge_free(bridge);
}

int main(int count, char **arguments) {
    REQUIRE(count == 4);
    length = fread(bundle, 1, sizeof bundle, stdin);
    mb_directory *directory;
    mb_schedule *first, *second;
    opening(arguments[1], arguments[2]);
    OK(mb_directory_open(arguments[1], arguments[2], &directory));
    installing(directory);
    fetching(directory);
    planning(directory, arguments[3]);
    forking(directory);
    sharing(directory);
    OK(mb_plan_unnamed(directory, MB_PLAN_DEFAULT, &first));
    OK(mb_plan_unnamed(directory, MB_LEVEL_FAST, &second));
    mb_directory_free(directory);
    client_end(first, second);
    bridge_end();
    encoding();

    mb_directory_free(NULL);
    mb_fetcher_free(NULL);
    mb_schedule_free(NULL);
    mb_client_free(NULL);
    mb_bridge_free(NULL);
    printf("the contract holds in version %s\n", mb_version());
    return EXIT_SUCCESS;
}
