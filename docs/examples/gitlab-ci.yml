# A merge request gets a plan, a comment and a policy check. The default branch is applied as well.
# Set TF_VAR_state_passphrase as a masked variable for the environment "production" only: other jobs then do not see it.
# REVIEW_IMAGE has tofucrypt and conftest, and COMMENT_TOKEN is an access token with the scope api.
stages: [plan, review, comment, apply]

workflow:
  rules:
    - if: $CI_MERGE_REQUEST_IID
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH

plan:
  stage: plan
  image: $TOFU_IMAGE
  environment: { name: production, action: prepare }
  script:
    - tofu init -input=false
    - tofu plan -input=false -out=tfplan
  artifacts:
    paths: [tfplan]
    expire_in: 3 days

review:
  stage: review
  image: $REVIEW_IMAGE
  environment: { name: production, action: verify }
  script:
    - tofucrypt audit --no-keys tfplan
    - tofucrypt show tfplan --values --format markdown > comment.md
    - tofucrypt show tfplan --format plan-json --show-sensitive | env -u TF_VAR_state_passphrase conftest test -
  artifacts:
    when: always
    paths: [comment.md]

comment:
  stage: comment
  image: $REVIEW_IMAGE
  rules:
    - if: $CI_MERGE_REQUEST_IID
      when: always
  script:
    - >-
      curl --fail --header "PRIVATE-TOKEN: $COMMENT_TOKEN" --data-urlencode body@comment.md
      "$CI_API_V4_URL/projects/$CI_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID/notes"

apply:
  stage: apply
  image: $TOFU_IMAGE
  environment: production
  rules:
    - if: $CI_COMMIT_BRANCH == $CI_DEFAULT_BRANCH
      when: manual
  resource_group: production
  script:
    - tofu init -input=false
    - tofu apply -input=false tfplan
  # Keeps the encrypted state if tofu could not save it, for tofucrypt push.
  artifacts:
    when: on_failure
    paths: [errored.tfstate]
