# Copy to .gitlab-ci.yml. README.md beside this file lists the settings.
variables:
  GIT_DEPTH: "0"
  ANSIBLE_HOST_KEY_CHECKING: "true"

default:
  before_script:
    - chmod 600 "$SSH_KEY"
    - export ANSIBLE_PRIVATE_KEY_FILE="$SSH_KEY"
    - export ANSIBLE_SSH_COMMON_ARGS="-o StrictHostKeyChecking=yes -o UserKnownHostsFile=$SSH_KNOWN_HOSTS"

plan:
  # A plan runs the branch's lookups and probes, so a fork gets none.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event" && $CI_MERGE_REQUEST_SOURCE_PROJECT_ID == $CI_PROJECT_ID
  environment: {name: plan, action: verify}
  script:
    # The policies that the branch cannot edit.
    - git fetch origin "refs/heads/$CI_DEFAULT_BRANCH"
    - mkdir base && git archive FETCH_HEAD policies | tar -xC base
    - aplomb plan -o change.plan --format markdown >plan.md
    # 3 means that it needs approvals.
    - aplomb-server policy check change.plan --tenant shop --baseline base/policies --format markdown >>plan.md || test $? = 3
  artifacts:
    when: always
    expose_as: Plan
    paths: [plan.md]
    expire_in: 1 week

rollout:
  rules:
    - if: $CI_PIPELINE_SOURCE == "push" && $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
  environment: {name: production}
  resource_group: rollout
  timeout: 3h
  script:
    - AUTHORS=$(git log --no-merges --format=%ae "$CI_COMMIT_BEFORE_SHA..HEAD" | sort -u | paste -sd,)
    - aplomb plan -o change.plan --submit --author="$AUTHORS"
    - aplomb rollout --plan change.plan --wait-for-approval 2h

drift:
  rules:
    - if: $CI_PIPELINE_SOURCE == "schedule"
  environment: {name: production, action: verify}
  script:
    - aplomb drift --format junit >drift.xml
  artifacts:
    when: always
    reports: {junit: drift.xml}
