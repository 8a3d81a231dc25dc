name: everybuild
description: Find every configuration in which a CUDA or HIP project fails to build, with no GPU.
branding:
  icon: grid
  color: green

inputs:
  path:
    description: The project, or files and directories in it, one a line.
    default: .
  depth:
    description: predict, quick, cover or exact.
    default: cover
  toolkit:
    description: Toolkits in place of those in the settings, with commas between.
  arch:
    description: Architectures in place of those in the settings, with commas between.
  only:
    description: A condition that narrows the space.
  config:
    description: A settings file in place of the project's everybuild.toml.
  since:
    description: Check only what has changed since this revision, which the checkout must hold.
  shard:
    description: Do part I of N of the plan, written I/N.
  baseline:
    description: A file of known findings, which do not fail the step.
  budget:
    description: Stop after this time, such as 20m. The next run goes on from there.
  require-complete:
    description: Fail if the budget runs out. With false, the part that was done is accepted.
    default: "true"
  all-macros:
    description: Also vary the macros that the source tests and the build system cannot set.
    default: "false"
  no-sandbox:
    description: Run the project's build scripts unconfined, as on a runner that cannot confine them.
    default: "false"
  format:
    description: github (annotations and a job summary), text, json, sarif or junit.
    default: github
  output:
    description: Write the report to this file, and not to the log.
  html:
    description: Also write the report to this file, as one page for a browser.
  cache:
    description: Keep results from one run to the next.
    default: "true"
  cache-key:
    description: Tells apart the caches of matrix jobs that differ in more than their shard.
    default: default
  cache-limit:
    description: The size limit of the cache.
    default: 2GB

outputs:
  exit-code:
    description: 0 no finding, 1 findings, 2 could not run, 3 something is unchecked.
    value: ${{ steps.check.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.12"
        update-environment: false

    # In a container or on a self-hosted runner, this Python does not find its own library unless it is told where.
    - id: install
      name: Install everybuild
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        INPUT_CACHE_KEY: ${{ inputs.cache-key }}
      run: |
        if ! "$PYTHON" -c pass 2>/dev/null; then
          export LD_LIBRARY_PATH="${PYTHON%/*/*}/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}"
          echo "libraries=$LD_LIBRARY_PATH" >>"$GITHUB_OUTPUT"
        fi
        # The key of a cache must have no comma.
        echo "cache-key=${INPUT_CACHE_KEY//[,$'\r\n']/+}" >>"$GITHUB_OUTPUT"
        "$PYTHON" -m venv "$RUNNER_TEMP/everybuild/venv"
        "$RUNNER_TEMP/everybuild/venv/bin/pip" install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"

    # A cache cannot be overwritten, so each run saves its own and starts from the newest.
    - id: restore
      if: inputs.cache == 'true'
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/everybuild/cache
        key: everybuild-${{ runner.arch }}-${{ github.job }}-${{ steps.install.outputs.cache-key }}-(${{ inputs.shard }})-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: |
          everybuild-${{ runner.arch }}-${{ github.job }}-${{ steps.install.outputs.cache-key }}-(${{ inputs.shard }})-
          everybuild-${{ runner.arch }}-

    # Inputs reach the script as variables only, so nothing in them is ever run.
    - id: check
      name: Check
      shell: bash
      env:
        EVERYBUILD_CACHE: ${{ runner.temp }}/everybuild/cache
        EVERYBUILD_CACHE_LIMIT: ${{ inputs.cache-limit }}
        PYTHON_LIBRARIES: ${{ steps.install.outputs.libraries }}
        INPUT_PATH: ${{ inputs.path }}
        INPUT_DEPTH: ${{ inputs.depth }}
        INPUT_TOOLKIT: ${{ inputs.toolkit }}
        INPUT_ARCH: ${{ inputs.arch }}
        INPUT_ONLY: ${{ inputs.only }}
        INPUT_CONFIG: ${{ inputs.config }}
        INPUT_SINCE: ${{ inputs.since }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_REQUIRE_COMPLETE: ${{ inputs.require-complete }}
        INPUT_ALL_MACROS: ${{ inputs.all-macros }}
        INPUT_NO_SANDBOX: ${{ inputs.no-sandbox }}
        INPUT_FORMAT: ${{ inputs.format }}
        INPUT_OUTPUT: ${{ inputs.output }}
        INPUT_HTML: ${{ inputs.html }}
      run: |
        export EVERYBUILD_TOOLCHAINS="${EVERYBUILD_TOOLCHAINS:-$RUNNER_TEMP/everybuild/toolchains}"
        if [[ -n "$PYTHON_LIBRARIES" ]]; then export LD_LIBRARY_PATH="$PYTHON_LIBRARIES"; fi
        words=()
        for option in depth toolkit arch only config since shard baseline budget format output html; do
          variable="INPUT_${option^^}"
          if [[ -n "${!variable}" ]]; then words+=("--$option=${!variable}"); fi
        done
        if [[ "$INPUT_REQUIRE_COMPLETE" == false ]]; then words+=(--no-require-complete); fi
        if [[ "$INPUT_ALL_MACROS" == true ]]; then words+=(--all-macros); fi
        if [[ "$INPUT_NO_SANDBOX" == true ]]; then words+=(--no-sandbox); fi
        words+=(--)
        while IFS= read -r path; do
          if [[ -n "$path" ]]; then words+=("$path"); fi
        done <<<"$INPUT_PATH"
        code=0
        "$RUNNER_TEMP/everybuild/venv/bin/everybuild" check "${words[@]}" || code=$?
        echo "exit-code=$code" >>"$GITHUB_OUTPUT"
        exit "$code"

    # Also after findings: the run that checks their fix needs the cache most.
    - if: always() && inputs.cache == 'true' && steps.restore.outcome == 'success'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/everybuild/cache
        key: ${{ steps.restore.outputs.cache-primary-key }}
