/* Moves the code that an idle sidecar never runs away from the code that it does.
 *
 * Linux maps 64 KiB around each page that a program touches, so code that merely lies nearby counts as resident.
 * The patterns match mangled names. One that stops matching costs memory, which `scripts/bench idle` shows. */
SECTIONS {
  /* The first match wins. The compiler merges like functions, so these serve the sidecar under any module's name.
   * `perf record -e page-faults -c 1` on a binary with symbols shows which code below is still touched. */
  .text.shared : {
    *(.text.*13drop_in_placeINtNtC*3vec3Vec* .text.*13drop_in_placeINtNtB4_6option* .text.*drop_in_place*option..Option*)
    *(.text.*13drop_in_place*10MutexGuard* .text.*13drop_in_place*9DropGuard* .text.*13drop_in_place*11ObjectWatch*)
    *(.text._R*5btree6remove* .text._R*5btree6search* .text._R*5btree4node* .text._R*5alloc7raw_vec*)
    *(.text._R*5btree3map*16extract_if_inner* .text._R*5btree3map*10dying_next* .text._R*5Mutex*4lock*)
    *(.text.*13drop_in_placeS* .text.*drop_in_place*u5b* .text.*11ObjectWatch9next_with* .text.*9TurnTaker6leases*)
    *(.text.*3Arg12value_parser* .text.*15EnumValueParser* .text.*PrefilterI*is_fast* .text.*PrefilterI*memory_usage*)
    *(.text.*10dependents9relied_on* .text.*5Usage23get_required_usage_from*)
    *libc.a:*sscanf*.o(.text) *libc.a:vfscanf*.o(.text) *libc.a:strtou*.o(.text)
    *libm-*.a:*log2*.o(.text .text.*) *libm-*.a:*floor*.o(.text .text.*)
  }
  .text.cold : {
    /* The other commands */
    *(.text.*6reroll8commands* .text.*6reroll8manifest* .text.*clap_complete* .text.*encoding_rs*)
    /* The controller */
    *(.text.*6reroll10controller* .text.*6decide5fleet* .text.*15CollectionWatch* .text.*10collection8read_one*)
    *(.text.*6decide6status*11Deserialize* .text.*5model3pin* .text.*8postcard* .text.*postcard..*)
    /* Its admission webhook */
    *(.text.*rustls..server* .text.*similar..*)
    *(.text.*6decide9admission* .text.*5rcgen* .text.*5yasna* .text.*6rustls6server* .text.*12tokio_rustls6server* .text.*7similar*)
    /* Reading a kubeconfig */
    *(.text.*serde_saphyr* .text.*granit_parser* .text.*annotate_snippets* .text.*jsonpath_rust* .text.*4pest*)
    /* Argo CD's lint and refresh */
    *(.text.*6argocd4lint* .text.*6argocd7refresh* .text.*6argocd6worker* .text.*6argocd12chart_values*)
    *(.text.*4mlua* .text.*jaq_core*)
    /* Reloader's name patterns */
    *(.text.*regex_automata* .text.*regex_syntax* .text.*aho_corasick*)
    /* Lua, and the parts of the C library that only it or a host name needs */
    *libmlua_sys*:*(.text .text.*) *lua*.o(.text .text.*)
    *libc.a:*scanf*.o(.text) *libc.a:*printf*.o(.text) *libc.a:strto*.o(.text) *libc.a:gconv*.o(.text) *libc.a:res_*.o(.text)
    *libc.a:nss*.o(.text) *libc.a:dns-*.o(.text) *libc.a:files-*.o(.text) *libm-*.a:*(.text .text.*)
    /* Reloads in place, taking turns, comparing as YAML, and a baseline file that is read back */
    *(.text.*7sidecar11http_reload* .text.*7sidecar13signal_reload* .text.*7sidecar6engine7perform*)
    *(.text.*7runtime6orders7perform* .text.*7runtime6orders4send*)
    *(.text.*6decide5turns* .text.*6reroll4yaml* .text.*libyaml* .text.*yaml_serde*)
    *(.text.*6decide6memory*11Deserialize* .text.*6decide8baseline*11Deserialize*)
    /* Help, and errors in the command line */
    *(.text.*12clap_builder6output* .text.*clap_builder..output* .text.*12clap_builder5error* .text.*clap_builder..error*)
    /* A change, which an idle sidecar has not had */
    *(.text.*6decide10dependents* .text.*6policy6window* .text.*5model7finding* .text.*3k8s5lease* .text.*3k8s5patch*)
    /* TLS 1.2 */
    *(.text.*6rustls*5tls12* .text.*rustls*..tls12..*)
    /* Backtraces */
    *(.text.*miniz_oxide* .text.*addr2line* .text.*5gimli* .text.*rustc_demangle*)
  }
} INSERT AFTER .text;
