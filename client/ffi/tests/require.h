// Checks for the test programs.

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <mockingbird.h>

#define REQUIRE(condition) require(condition, #condition, __LINE__)
#define OK(call) REQUIRE((call) == MB_OK)
#define FAILS(call, status, words) REQUIRE((call) == (status) && strstr(mb_last_error(), words))
#define IS_NULL(call, name) FAILS(call, MB_NULL, "`" name "` is NULL")

static void require(bool holds, const char *condition, int line) {
    if (!holds) {
        fprintf(stderr, "line %d: %s\nlast error: %s\n", line, condition, mb_last_error());
        exit(EXIT_FAILURE);
    }
}
