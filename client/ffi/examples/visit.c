// Refreshes a bundle, plans a visit, and molds a page between both ends, on a virtual clock.
//
//     cc visit.c $(pkg-config --cflags --libs mockingbird) -o visit
//     ./visit https://localhost:8443 "$(cat trust.toml)" cache example.org

#include <inttypes.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>

#include <mockingbird.h>

enum { PAGE_CELLS = 500 };

static void check(mb_status status) {
    if (status != MB_OK) {
        fprintf(stderr, "error %d: %s\n", (int)status, mb_last_error());
        exit(EXIT_FAILURE);
    }
}

static void refresh(const mb_directory *directory, const char *mirror) {
    mb_fetcher *fetcher;
    bool is_new;
    // A Tor client gives its SOCKS port, such as "127.0.0.1:9050".
    check(mb_fetcher_new(&mirror, 1, MB_ROUTE_DIRECT, &fetcher));
    if (mb_directory_refresh(directory, fetcher, &is_new) != MB_OK) {
        // The cached bundle may still do. Planning fails if it does not.
        fprintf(stderr, "not refreshed: %s\n", mb_last_error());
    }
    mb_fetcher_free(fetcher);

    mb_bundle_info bundle;
    uint64_t wait;
    check(mb_directory_info(directory, &bundle));
    check(mb_directory_next_refresh(directory, &wait));
    printf("epoch %" PRIu64 ", next refresh in %" PRIu64 " s\n", bundle.epoch, wait);
}

// The client asks with one cell, and the bridge answers with a page.
static void mold(mb_schedule **schedule) {
    uint64_t now = 0, client_due = now, bridge_due = MB_NEVER;
    unsigned frames = 0, delivered = 0;
    mb_client_molder *client;
    mb_bridge_molder *bridge;
    check(mb_client_new(schedule, now, &client));
    check(mb_bridge_new(&bridge));
    check(mb_client_push(client, now, &client_due));

    while (client_due != MB_NEVER || bridge_due != MB_NEVER) {
        // A real program sleeps here, until this time or until a cell or a frame comes.
        uint64_t due = client_due < bridge_due ? client_due : bridge_due;
        now = due > now ? due : now;
        bool send;

        mb_client_frame up;
        check(mb_client_poll(client, now, &up, &send, &client_due));
        if (send) {
            frames++;
            check(mb_bridge_receive(bridge, now, &up, &bridge_due));
            for (int cell = 0; up.real && cell < PAGE_CELLS; cell++) {
                check(mb_bridge_push(bridge, now, &bridge_due));
            }
        }

        mb_bridge_frame down;
        check(mb_bridge_poll(bridge, now, &down, &send, &bridge_due));
        if (send) {
            frames++;
            check(mb_client_receive(client, now, &down, &client_due));
            delivered += down.real;
        }
    }
    printf("%u cells delivered in %u frames over %.1f s\n", delivered, frames, (double)now / 1e6);
    mb_bridge_free(bridge);
    mb_client_free(client);
}

int main(int count, char **arguments) {
    if (count != 5) {
        fprintf(stderr, "usage: visit MIRROR_URL TRUST_TEXT CACHE_FOLDER SITE\n");
        return EXIT_FAILURE;
    }
    signal(SIGPIPE, SIG_IGN);

    mb_directory *directory;
    check(mb_directory_open(arguments[2], arguments[3], &directory));
    refresh(directory, arguments[1]);

    mb_schedule *schedule;
    check(mb_plan(directory, arguments[4], MB_PLAN_DEFAULT, &schedule));
    mold(&schedule);
    mb_directory_free(directory);
    return EXIT_SUCCESS;
}
