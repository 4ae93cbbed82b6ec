/* Moves the code that an idle sidecar never runs away from the code that it does.
 *
 * Linux maps 64 KiB around each page that a program touches, so code that merely lies nearby counts as resident.
 * The patterns match mangled names. One that stops matching costs memory, which `scripts/bench idle` shows. */
SECTIONS {
  .text.cold : {
    /* The other commands */
    *(.text.*6reroll8commands* .text.*6reroll8manifest* .text.*clap_complete* .text.*encoding_rs*)
    /* The controller */
    *(.text.*6reroll10controller* .text.*6decide5fleet* .text.*15CollectionWatch* .text.*10collection8read_one*)
    /* Its admission webhook */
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
    /* Backtraces */
    *(.text.*addr2line* .text.*5gimli* .text.*rustc_demangle*)
  }
} INSERT AFTER .text;
