name: ACP conformance
description: Judges an agent or a client of the Agent Client Protocol, and keeps the reports

inputs:
  command:
    description: The command of the agent or client, as words of a shell. Leave it out if `options` has --url.
    default: ""
  suite:
    description: "`agent` or `client`"
    default: agent
  options:
    description: More options of the suite, such as --strict or --tool-prompt, as words of a shell
    default: ""
  baseline:
    description: The file of known failures. If it does not exist, every failure counts.
    default: acp-baseline.txt
  artifact:
    description: The name under which the reports are kept. Each use in a workflow needs its own.
    default: acp-conformance
  harness:
    description: An acp-conformance that is installed already. Without it, the Action builds its own revision, and caches that.
    default: ""

outputs:
  reports:
    description: The folder that holds report.html, report.json, report.xml and acp-baseline.txt
    value: ${{ runner.temp }}/acp-reports/${{ inputs.artifact }}

runs:
  using: composite
  steps:
    - id: source
      if: inputs.harness == ''
      shell: bash
      working-directory: ${{ github.action_path }}
      run: |
        hash=$(find Cargo.toml Cargo.lock crates -type f | LC_ALL=C sort | git hash-object --stdin-paths | git hash-object --stdin)
        echo "key=acp-conformance-$RUNNER_OS-$RUNNER_ARCH-${ImageOS:-}-$hash" >>"$GITHUB_OUTPUT"

    - id: cache
      if: inputs.harness == ''
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/acp-conformance
        key: ${{ steps.source.outputs.key }}

    - if: inputs.harness == '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      working-directory: ${{ github.action_path }}
      run: cargo install --locked --features tls --path crates/acp-conformance --root "$RUNNER_TEMP/acp-conformance"

    # Saved at once, since a job that fails saves no cache at its end.
    - if: inputs.harness == '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/acp-conformance
        key: ${{ steps.source.outputs.key }}

    - shell: bash
      run: exec bash "$GITHUB_ACTION_PATH/packaging/action/run"
      env:
        HARNESS: ${{ inputs.harness || format('{0}/acp-conformance/bin/acp-conformance', runner.temp) }}
        SUITE: ${{ inputs.suite }}
        COMMAND: ${{ inputs.command }}
        OPTIONS: ${{ inputs.options }}
        BASELINE: ${{ inputs.baseline }}
        REPORTS: ${{ runner.temp }}/acp-reports/${{ inputs.artifact }}

    - if: always()
      uses: actions/upload-artifact@v7
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/acp-reports/${{ inputs.artifact }}
        if-no-files-found: ignore
