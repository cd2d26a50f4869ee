#include "driver/rewrite.h"

#include <algorithm>
#include <cctype>
#include <vector>

namespace tilewright::sim {
namespace {

constexpr auto kNowhere = std::string_view::npos;

bool is_in_word(char letter) { return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_'; }

/// The end of the literal, word or directive that starts there, or of that one character.
std::size_t token_end(std::string_view source, std::size_t at) {
  const char first = source[at];
  std::size_t end = at + 1;
  if (first == '#' && (at == 0 || source[at - 1] == '\n')) return std::min(source.find('\n', at), source.size());
  if (first == '"' || first == '\'') {
    while (end < source.size() && source[end] != first && source[end] != '\n') end += source[end] == '\\' ? 2 : 1;
    return std::min(end + 1, source.size());
  }
  if (!is_in_word(first)) return end;
  const bool is_number = std::isdigit(static_cast<unsigned char>(first)) != 0;
  while (end < source.size() && (is_in_word(source[end]) || (is_number && source[end] == '\''))) ++end;
  if (source[end - 1] != 'R' || !source.substr(end).starts_with('"')) return end;
  const std::string closing =
      std::string(1, ')').append(source.substr(end + 1, source.find('(', end) - end - 1)) + '"';
  const std::size_t closed = source.find(closing, end);
  return closed == kNowhere ? source.size() : closed + closing.size();
}

/// The source with its literals and directives blanked, so that plain searches find only code.
std::string code_of(std::string_view source) {
  std::string code(source);
  for (std::size_t at = 0; at < source.size();) {
    const std::size_t end = token_end(source, at);
    if (source.substr(at, end - at).find_first_of("\"'#") != kNowhere) code.replace(at, end - at, end - at, ' ');
    at = end;
  }
  return code;
}

/// Where the name that ends before `end` starts, with its namespaces, template arguments or parentheses.
std::size_t start_of_name(std::string_view code, std::size_t end) {
  const auto skip_space = [&](std::size_t at) { return at == 0 ? 0 : code.find_last_not_of(" \t\n", at - 1) + 1; };
  std::size_t at = skip_space(end);
  while (at > 0) {
    if (const char closing = code[at - 1]; closing == '>' || closing == ')') {
      int angles = 0;
      int rounds = 0;
      do {
        const char letter = code[--at];
        rounds += letter == ')' ? 1 : letter == '(' ? -1 : 0;
        if (rounds == 0) angles += letter == '>' ? 1 : letter == '<' ? -1 : 0;
      } while (at > 0 && (angles > 0 || rounds > 0));
      if (closing == ')') return at;
      at = skip_space(at);
    }
    while (at > 0 && is_in_word(code[at - 1])) --at;
    if (!code.substr(0, at).ends_with("::")) break;
    at -= 2;
    if (at == 0 || !(is_in_word(code[at - 1]) || code[at - 1] == '>')) break;
  }
  return at;
}

/// The >>> that the call's arguments follow.
std::size_t end_of_launch(std::string_view code, std::size_t from) {
  for (std::size_t at = code.find(">>>", from); at != kNowhere; at = code.find(">>>", at + 1)) {
    const std::size_t next = code.find_first_not_of(" \t\n", at + 3);
    if (next != kNowhere && code[next] == '(') return at;
  }
  return kNowhere;
}

struct Edit {
  std::size_t at;
  std::size_t length;
  std::string text;
};

void add_launches(std::string_view code, std::vector<Edit>& edits) {
  for (std::size_t open = code.find("<<<"); open != kNowhere; open = code.find("<<<", open + 3)) {
    const std::size_t start = start_of_name(code, open);
    const std::size_t close = end_of_launch(code, open + 3);
    std::string name(code.substr(start, open - start));
    std::erase_if(name, [](char letter) { return letter == ' ' || letter == '\n' || letter == '\t'; });
    // As in a friend declaration of operator<< <>.
    if (name.ends_with("operator") || close == kNowhere) continue;
    edits.push_back(
        {start, 0, " ::tilewright::sim::launcher(\"" + name + "\", [&](auto... tilewright_arguments) { "});
    edits.push_back({open, 3, "(tilewright_arguments...); }, "});
    edits.push_back({close, 3, ")"});
  }
}

void add_core_declarations(std::string_view code, std::vector<Edit>& edits) {
  constexpr std::string_view kMarker = "__tilewright_cores__";
  for (std::size_t at = code.find(kMarker); at != kNowhere; at = code.find(kMarker, at + 1)) {
    const std::size_t open = code.find('(', at);
    const std::size_t close = code.find(')', open);
    if (close == kNowhere) return;
    edits.push_back({at, close + 1 - at, ""});
    const std::size_t body = code.find_first_of("{;", close);
    if (body != kNowhere && code[body] == '{')
      edits.push_back(
          {body + 1, 0,
           " ::tilewright::sim::declare_cores({" + std::string(code.substr(open + 1, close - open - 1)) + "});"});
  }
}

}  // namespace

std::string rewrite(std::string_view source) {
  const std::string code = code_of(source);
  std::vector<Edit> edits;
  add_core_declarations(code, edits);
  add_launches(code, edits);
  std::ranges::stable_sort(edits, {}, &Edit::at);
  std::string result;
  std::size_t done = 0;
  for (const Edit& edit : edits) {
    if (edit.at < done) continue;
    result.append(source.substr(done, edit.at - done)).append(edit.text);
    done = edit.at + edit.length;
  }
  return result.append(source.substr(done));
}

}  // namespace tilewright::sim
