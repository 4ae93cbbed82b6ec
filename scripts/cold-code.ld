/* Moves the code that an idle sidecar never runs away from the code that it does.
 *
 * Linux maps 64 KiB around each page that a program touches, so code that merely lies nearby counts as resident.
 * The patterns match mangled names. One that stops matching costs memory, which `scripts/bench idle` shows. */
SECTIONS {
  .text.cold : {
    /* The other commands */
    *(.text.*6reroll8commands* .text.*6reroll8manifest* .text.*clap_complete* .text.*encoding_rs*)
    /* The controller */
    *(.text.*6reroll10controller* .text.*6decide5fleet* .text.*3k8s4feed* .text.*3k8s7outside*)
    /* Reading a kubeconfig */
    *(.text.*serde_saphyr* .text.*granit_parser* .text.*annotate_snippets* .text.*jsonpath_rust* .text.*4pest*)
    /* Argo CD's lint and refresh */
    *(.text.*6argocd4lint* .text.*6argocd7refresh* .text.*4mlua* .text.*jaq_core*)
    /* Reloader's name patterns */
    *(.text.*regex_automata* .text.*regex_syntax* .text.*aho_corasick*)
    /* Backtraces */
    *(.text.*addr2line* .text.*5gimli* .text.*rustc_demangle*)
  }
} INSERT AFTER .text;
