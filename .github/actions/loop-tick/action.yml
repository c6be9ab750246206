name: Install loop-tick
description: Puts `loop`, `loop-tick` and `loop-hook` on the PATH, from a release or from a copy kept in your repository.

inputs:
  version:
    description: The version of loop-tick, such as 0.1.0.
    required: true
  released-by:
    description: OWNER/NAME of the repository whose release to download. Without it, the copy under refs/loop-tick/ is used.
    default: ""
  build-from:
    description: >-
      A git URL of loop-tick's source. If there is no copy yet, a manually started run builds one and stores it,
      which needs `contents: write`.
    default: ""
  token:
    description: The token that reads and stores the copy.
    default: ${{ github.token }}

# The copy is kept in git, not in the Actions cache. An agent's job can write to the cache, and the jobs that
# restored it would run what it had put there with a write token.
runs:
  using: composite
  steps:
    - name: Install loop-tick
      shell: bash
      env:
        VERSION: ${{ inputs.version }}
        RELEASED_BY: ${{ inputs.released-by }}
        BUILD_FROM: ${{ inputs.build-from }}
        TOKEN: ${{ inputs.token }}
      run: |
        fail() { echo "::error::$1"; exit 1; }
        token=$TOKEN
        unset TOKEN
        case "$RUNNER_OS $RUNNER_ARCH" in
          "Linux X64") platform=linux-x86_64 target=x86_64-unknown-linux-gnu ;;
          "Linux ARM64") platform=linux-aarch64 target=aarch64-unknown-linux-gnu ;;
          "macOS X64") platform=macos-x86_64 target=x86_64-apple-darwin ;;
          "macOS ARM64") platform=macos-aarch64 target=aarch64-apple-darwin ;;
          *) fail "This action needs a Linux or macOS runner." ;;
        esac
        root=$(mktemp -d "$RUNNER_TEMP/loop-tick.XXXXXX")
        mkdir "$root/bin"
        cd "$root"

        copy=refs/loop-tick/$VERSION/$platform
        repository=$GITHUB_SERVER_URL/$GITHUB_REPOSITORY.git
        with_token() {
          GIT_CONFIG_COUNT=1 GIT_CONFIG_KEY_0=http.extraHeader \
            GIT_CONFIG_VALUE_0="Authorization: Basic $(printf 'x-access-token:%s' "$token" | base64 | tr -d '\n')" "$@"
        }
        retry() {
          for seconds in 2 10; do
            "$@" && return
            [ "${LOOP_RETRY_DELAYS:-}" = off ] || sleep "$seconds"
          done
          "$@"
        }
        [ -n "$RELEASED_BY" ] || stored=$(retry with_token git ls-remote "$repository" "$copy")

        if [ -n "$RELEASED_BY" ]; then
          curl --fail --silent --show-error --location --retry 3 --output release.tar.gz \
            "$GITHUB_SERVER_URL/$RELEASED_BY/releases/download/v$VERSION/loop-tick-$target.tar.gz" ||
            fail "$RELEASED_BY has no release v$VERSION for $target."
          tar -xzf release.tar.gz -C bin
        elif [ -n "$stored" ]; then
          git init --quiet --bare copy.git
          retry with_token git -C copy.git fetch --quiet --depth 1 "$repository" "$copy"
          git -C copy.git archive FETCH_HEAD | tar -xf - -C bin
        elif [ -z "$BUILD_FROM" ]; then
          fail "There is no $copy in this repository. Run 'loop schedule actions --upload' on $platform, or see --build-from."
        elif [ "$GITHUB_EVENT_NAME" != workflow_dispatch ]; then
          # Or a build that fails would be paid for on every tick.
          fail "loop-tick $VERSION is not built yet. Start this workflow once from the Actions page."
        else
          rustup toolchain install stable --profile minimal --no-self-update
          cargo +stable install loop-tick --locked --git "$BUILD_FROM" --version "$VERSION" --root "$root"
          GH_TOKEN=$token bin/loop schedule actions --upload
        fi

        bin/loop --version || fail "These binaries do not run here. Were they built on a newer system than the runner's?"
        echo "$root/bin" >> "$GITHUB_PATH"
        echo "LOOP_HOME=${LOOP_HOME:-$root/home}" >> "$GITHUB_ENV"
