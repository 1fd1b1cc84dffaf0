// The stages are those of `tokenizers`: find the added tokens, normalise what lies between them,
// split that into words, and encode each word as pieces.

#include "tokenizer.h"

#include "characters.h"
#include "vocabulary.h"

// SentencePiece writes this for a space, and puts it before a text's first word or before each.
enum { WORD_MARK = 0x2581 };
typedef enum { NO_MARKS, MARK_SPACES, MARK_FIRST, MARK_ALL } Marking;

enum { IDS, OFFSETS, LETTERS, PLACES, NORMAL, PATHS, BUFFER_COUNT };
_Static_assert(sizeof((Tokenized){0}.buffers) == BUFFER_COUNT * sizeof(Buffer),
               "each has a buffer");

struct Tokenizer {
    Characters characters;
    Vocabulary vocabulary;
    uint32_t unknown;
    Marking marking;
    bool truncates_left;
    // WordPiece
    uint32_t longest_word;
    Cursor endings; // after the ## that starts every piece but a word's first
    // Unigram
    const double *scores; // by id, or NULL for WordPiece
    double unknown_score;
};

const Tokenizer *load_tokenizer(Sections *sections, size_t vocabulary_size) {
    Tokenizer *self = allocate_owned(sections, 1, sizeof *self);
    if (!self)
        return NULL;
    enum { UNKNOWN, MARKING, LONGEST_WORD, SETTINGS };
    const uint32_t *settings = read_array(sections, "tokenizer.settings", U32, SETTINGS);
    size_t prefix_length, pieces = vocabulary_size;
    const uint32_t *prefix = read_any_array(sections, "tokenizer.prefix", U32, &prefix_length);
    self->truncates_left = read_flag(sections, "tokenizer.truncates_left");
    if (has_section(sections, "tokenizer.scores"))
        self->scores = read_any_array(sections, "tokenizer.scores", F64, &pieces);
    if (!load_characters(&self->characters, sections) ||
        !load_vocabulary(&self->vocabulary, sections, vocabulary_size, pieces))
        return NULL;
    const bool fits = settings[UNKNOWN] < vocabulary_size && settings[MARKING] <= MARK_ALL;
    if (!require(sections, fits, "the tokenizer's settings"))
        return NULL;
    self->unknown = settings[UNKNOWN];
    self->marking = settings[MARKING];
    self->longest_word = settings[LONGEST_WORD];

    // If no token has the prefix, this ends at an empty slot, which is no node's parent.
    self->endings = root_of(PIECES);
    for (size_t i = 0; i < prefix_length; i++)
        descend(&self->vocabulary, &self->endings, prefix[i]);
    for (size_t id = 0; self->scores && id < pieces; id++)
        if (!id || self->scores[id] < self->unknown_score)
            self->unknown_score = self->scores[id];
    self->unknown_score -= 10; // SentencePiece's penalty, under the lowest score of any piece
    return self;
}

bool truncates_left(const Tokenizer *self) {
    return self->truncates_left;
}

// The state of one call of `tokenize`.
typedef struct {
    const Tokenizer *tokenizer;
    Tokenized *result;
    const Character *letters;
    const uint32_t *places; // NULL unless offsets are wanted
} Job;

static Run part(Run run, size_t start, size_t end) {
    return (Run){run.at + start, end - start};
}

static bool has_flag(const Job *job, Character character, uint32_t flag) {
    return entry_of(&job->tokenizer->characters, character.code) & flag;
}

// Makes room for `more` tokens, so that `add_token` need not check.
static inline bool reserve_tokens(const Job *job, size_t more) {
    Tokenized *result = job->result;
    const size_t count = result->count + more;
    result->ids = reserve(&result->buffers[IDS], count, sizeof(uint32_t));
    result->offsets = job->places ? reserve(&result->buffers[OFFSETS], count, sizeof(Span)) : NULL;
    return result->ids && (result->offsets || !job->places);
}

// Offsets leave out the space before a word, and a bare word mark covers no character.
static Span offsets_of(const Job *job, Run token, bool may_be_mark) {
    uint32_t start = token.at[0].origin, end = token.at[token.count - 1].origin + 1;
    if (may_be_mark && token.count == 1 && token.at[0].code == WORD_MARK) {
        if (has_flag(job, job->letters[start], SPACE))
            start = end;
        else
            end = start;
    }
    while (start < end && has_flag(job, job->letters[start], INVISIBLE))
        start++;
    return (Span){job->places[start], job->places[end]};
}

static inline void add_token(const Job *job, uint32_t id, Run token, bool may_be_mark) {
    Tokenized *result = job->result;
    if (job->places)
        result->offsets[result->count] = offsets_of(job, token, may_be_mark);
    result->ids[result->count++] = id;
}

// Returns the longest token that starts at `start`, and sets `*end`; or returns NULL.
static inline const Node *longest_token(const Vocabulary *vocabulary, Cursor cursor, Run run,
                                        size_t start, size_t *end) {
    const Node *found = NULL;
    for (size_t at = start; at < run.count;) {
        const Node *node = descend(vocabulary, &cursor, run.at[at++].code);
        if (!node->parent)
            break;
        if (node->kind) {
            found = node;
            *end = at;
        }
    }
    return found;
}

// Takes the longest piece each time. A word that cannot be spelt that way is one unknown token.
static void encode_wordpiece(const Job *job, Run word) {
    const Tokenizer *self = job->tokenizer;
    const size_t before = job->result->count;
    for (size_t start = 0, end = 0; start < word.count; start = end) {
        const Cursor cursor = start ? self->endings : root_of(PIECES);
        const Node *piece = longest_token(&self->vocabulary, cursor, word, start, &end);
        if (!piece || word.count > self->longest_word) {
            job->result->count = before;
            add_token(job, self->unknown, word, false);
            return;
        }
        add_token(job, piece->id, part(word, start, end), !start);
    }
}

// The best way found so far to spell a word up to some character.
typedef struct {
    double score;
    uint32_t id, length; // of its last piece; the length is 0 if there is no way yet
} Path;

static inline void relax(Path *path, double score, uint32_t id, size_t length) {
    if (!path->length || score > path->score)
        *path = (Path){score, id, (uint32_t)length};
}

// Finds the pieces with the highest sum of scores, by Viterbi's algorithm.
static bool encode_unigram(const Job *job, Run word) {
    const Tokenizer *self = job->tokenizer;
    Path *paths = reserve(&job->result->buffers[PATHS], word.count + 1, sizeof *paths);
    if (!paths)
        return false;
    memset(paths, 0, (word.count + 1) * sizeof *paths);
    for (size_t start = 0; start < word.count; start++) {
        const double score = paths[start].score;
        Cursor cursor = root_of(PIECES);
        bool is_known = false;
        for (size_t end = start; end < word.count;) {
            const Node *node = descend(&self->vocabulary, &cursor, word.at[end++].code);
            if (!node->parent)
                break;
            if (node->kind) {
                relax(&paths[end], score + self->scores[node->id], node->id, end - start);
                is_known |= end == start + 1;
            }
        }
        if (!is_known)
            relax(&paths[start + 1], score + self->unknown_score, self->unknown, 1);
    }

    // Reverse the best path, so that each piece is stored at its start. Adjacent unknowns merge.
    Path piece = paths[word.count];
    for (size_t start = word.count - piece.length;; start -= piece.length) {
        Path earlier = paths[start];
        while (start && piece.id == self->unknown && earlier.id == self->unknown) {
            piece.length += earlier.length;
            start -= earlier.length;
            earlier = paths[start];
        }
        paths[start] = piece;
        if (!start)
            break;
        piece = earlier;
    }
    for (size_t start = 0; start < word.count; start += paths[start].length)
        add_token(job, paths[start].id, part(word, start, start + paths[start].length), true);
    return true;
}

static bool encode_word(const Job *job, Run word) {
    if (!reserve_tokens(job, word.count))
        return false;
    if (job->tokenizer->scores)
        return encode_unigram(job, word);
    encode_wordpiece(job, word);
    return true;
}

// Spaces become marks, and each mark starts a word. A first mark overwrites the character before
// the run, which is spare or has been read.
static bool encode_marked(const Job *job, Run run) {
    const Marking marking = job->tokenizer->marking;
    const Character first = run.at[0];
    if (first.code != ' ' && first.code != WORD_MARK &&
        (marking == MARK_ALL || (marking == MARK_FIRST && !first.origin))) {
        run = (Run){run.at - 1, run.count + 1};
        run.at[0] = (Character){WORD_MARK, first.origin};
    }
    size_t start = 0;
    for (size_t at = 0; at < run.count; at++) {
        if (run.at[at].code != ' ' && run.at[at].code != WORD_MARK)
            continue;
        run.at[at].code = WORD_MARK;
        if (at && !encode_word(job, part(run, start, at)))
            return false;
        start = at;
    }
    return encode_word(job, part(run, start, run.count));
}

static bool split_words(const Job *job, Run run) {
    for (size_t start = 0, end; start < run.count; start = end) {
        end = start + 1;
        if (has_flag(job, run.at[start], SEPARATES))
            continue;
        if (!has_flag(job, run.at[start], ALONE))
            while (end < run.count && !has_flag(job, run.at[end], SEPARATES | ALONE))
                end++;
        const Run word = part(run, start, end);
        if (!(job->tokenizer->marking ? encode_marked(job, word) : encode_word(job, word)))
            return false;
    }
    return true;
}

// Takes out the added tokens of `trie`, leftmost and longest first, and passes the rest on.
static bool split_added(const Job *job, Run run, Trie trie, bool (*next)(const Job *, Run)) {
    const Vocabulary *vocabulary = &job->tokenizer->vocabulary;
    size_t done = 0;
    for (size_t at = 0; at < run.count; at++) {
        if (!vocabulary->opens[trie][run.at[at].code % 256])
            continue;
        size_t start = at, end = at;
        const Node *token = longest_token(vocabulary, root_of(trie), run, at, &end);
        if (!token)
            continue;
        while (token->kind & STRIPS_LEFT && start > done &&
               has_flag(job, run.at[start - 1], STRIPPED))
            start--;
        while (token->kind & STRIPS_RIGHT && end < run.count &&
               has_flag(job, run.at[end], STRIPPED))
            end++;
        if (!next(job, part(run, done, start)) || !reserve_tokens(job, 1))
            return false;
        add_token(job, token->id, part(run, start, end), true);
        done = end;
        at = end - 1;
    }
    return next(job, part(run, done, run.count));
}

static bool normalize_and_split(const Job *job, Run letters) {
    Tokenized *result = job->result;
    const Run normal = normalize_text(&job->tokenizer->characters, letters,
                                      &result->buffers[NORMAL], &result->is_certain);
    return normal.at && split_added(job, normal, ADDED_NORMALIZED, split_words);
}

bool tokenize(const Tokenizer *tokenizer, const char *text, size_t size, bool with_offsets,
              Tokenized *result) {
    result->count = 0;
    result->is_certain = true;
    if (size > INT32_MAX) // Places are counted in 32 bits.
        return false;
    Character *letters = reserve(&result->buffers[LETTERS], size + 1, sizeof *letters);
    uint32_t *places =
        with_offsets ? reserve(&result->buffers[PLACES], size + 1, sizeof *places) : NULL;
    if (!letters || (with_offsets && !places))
        return false;
    const size_t count =
        compose_text(&tokenizer->characters, text, size, letters, places, &result->is_certain);
    const Job job = {tokenizer, result, letters, places};
    return reserve_tokens(&job, 0) &&
           split_added(&job, (Run){letters, count}, ADDED, normalize_and_split);
}

void release_tokenized(Tokenized *result) {
    for (size_t i = 0; i < BUFFER_COUNT; i++)
        release(result->buffers[i].data);
    *result = (Tokenized){0};
}
