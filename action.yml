name: Set up tofucrypt
description: Install a release of tofucrypt, check its checksum, and put it on PATH.

inputs:
  version:
    description: The release to install, such as 0.1.0. The default is the version of this action.
  sha256:
    description: The SHA-256 that the executable must have. The default is the one in the release's SHA256SUMS.
  mirror:
    description: An https URL that serves the releases' files as vVERSION/FILE. The default is this action's repository.

outputs:
  version:
    description: The version that was installed.
    value: ${{ steps.install.outputs.version }}
  path:
    description: The path of the executable.
    value: ${{ steps.install.outputs.path }}

runs:
  using: composite
  steps:
    - id: install
      # Alpine has no bash, and Windows runners offer no sh.
      shell: ${{ runner.os == 'Windows' && 'bash' || 'sh' }}
      run: sh "$GITHUB_ACTION_PATH/scripts/install-release.sh"
      # Values reach the script only as variables, so none can become code.
      env:
        INPUT_VERSION: ${{ inputs.version }}
        INPUT_SHA256: ${{ inputs.sha256 }}
        INPUT_MIRROR: ${{ inputs.mirror }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
