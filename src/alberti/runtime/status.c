#include "alberti.h"

const char *alberti_explain(alberti_status status) {
    static const char *const sentences[] = {
        [ALBERTI_OK] = "Nothing went wrong.",
        [ALBERTI_NO_MEMORY] = "There is not enough memory.",
        [ALBERTI_DAMAGED] = "The model is damaged. Copy or export it again.",
        [ALBERTI_UNSUPPORTED] = "This runtime cannot run the model. Export the two together.",
        [ALBERTI_BAD_INPUT] = "The input is one text and the model takes a pair, or the reverse.",
        [ALBERTI_STOPPED] = "The call was stopped.",
    };
    return (size_t)status <= ALBERTI_STOPPED ? sentences[status] : "The status is unknown.";
}
