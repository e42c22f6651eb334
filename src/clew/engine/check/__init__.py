"""The check of a summary: a mark after each claim that the log contradicts. Start at `marks`.

`prose` splits the text into sentences and phrases. Then, for each subject, one module finds the claims and
another holds them against the `evidence`:

    tests, lint, types and builds    check_phrases, check_claims    checks, commands
    changed files                    file_claims                    files
    what the user said or agreed     user_claims                    user

`conditions` and `report` use the same parts for a goal, and for the report on a headless run.
"""
