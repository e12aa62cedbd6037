# Copy to .github/workflows. README.md beside this folder lists the settings.
name: Plan
on: pull_request
permissions:
  contents: read
jobs:
  plan:
    # A plan runs the branch's lookups and probes, so a fork gets none.
    if: github.event.pull_request.head.repo.full_name == github.repository
    runs-on: [self-hosted]
    environment: plan
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - name: Check out the policies that the branch cannot edit
        uses: actions/checkout@v4
        with:
          ref: ${{ github.event.pull_request.base.sha }}
          path: base
          persist-credentials: false
      - uses: ./base/.github/actions/ssh
        with:
          key: ${{ secrets.SSH_KEY }}
          known-hosts: ${{ vars.SSH_KNOWN_HOSTS }}
      - run: aplomb plan -o change.plan --format markdown >plan.md
      - name: Judge it; 3 means that it needs approvals
        run: aplomb-server policy check change.plan --tenant shop --baseline base/policies --format markdown >>plan.md || test $? = 3
      - if: ${{ !cancelled() }}
        run: cat plan.md >>"$GITHUB_STEP_SUMMARY"
