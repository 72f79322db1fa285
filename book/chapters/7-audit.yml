part: The papers' own numbers
pages:
  - page: audit
    title: Recomputing the five papers
    notebook: audit
