# Tests every change, builds both images on a push, and publishes them on a version tag.
# docs/image.md lists the repository's variables and secrets.
name: CI

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

defaults:
  run:
    shell: bash # with pipefail

env:
  TORCH_INDEX_URL: ${{ vars.TORCH_INDEX_URL }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"

      - name: Refuse a tag that is not the project's version
        id: version
        if: github.ref_type == 'tag'
        run: |
          version=$(python3 -c 'import tomllib; print(tomllib.load(open("pyproject.toml", "rb"))["project"]["version"])')
          if [[ $GITHUB_REF_NAME != "v$version" ]]; then
            echo "::error::pyproject.toml has version $version, so the tag must be v$version."
            exit 1
          fi

      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none

      - name: Fetch torch for CPUs, to spare the CUDA download
        if: env.TORCH_INDEX_URL != ''
        run: |
          pip download --quiet --no-deps --index-url "$TORCH_INDEX_URL" --dest "$RUNNER_TEMP/wheels" \
            --requirement images/requirements/cpu.txt
          echo "PIP_FIND_LINKS=$RUNNER_TEMP/wheels" >>"$GITHUB_ENV"

      - name: Fetch the test assets
        env:
          TEST_ASSETS_URL: ${{ secrets.TEST_ASSETS_URL }}
        run: |
          if [[ -n $TEST_ASSETS_URL ]]; then
            mkdir "$RUNNER_TEMP/assets"
            # No --show-error: curl's messages name the server.
            curl --fail --silent --location "$TEST_ASSETS_URL" | tar --extract --gzip --directory "$RUNNER_TEMP/assets"
            echo "PACKTRAIN_TEST_ASSETS=$RUNNER_TEMP/assets" >>"$GITHUB_ENV"
          fi

      - name: Allow user namespaces, in which a test mounts a disk to fill
        run: sudo sysctl --write kernel.apparmor_restrict_unprivileged_userns=0

      - name: Lint and test
        env:
          PACKTRAIN_TEST_MOUNT: "1"
        run: |
          if [[ -n ${PACKTRAIN_TEST_ASSETS:-} ]]; then
            .ci/run
          else
            echo "::warning::Without the secret TEST_ASSETS_URL, the tests on real data and on Kubernetes are skipped."
            env --unset CI make lint servers test # with CI set, they would fail
          fi

  image:
    needs: test
    if: github.event_name == 'push'
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        include:
          - { variant: cuda, suffix: "" }
          - { variant: cpu, suffix: -cpu }
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false

      - name: Build
        env:
          VARIANT: ${{ matrix.variant }}
        run: |
          arguments=(--build-arg "VARIANT=$VARIANT")
          if [[ $VARIANT == cpu ]]; then
            arguments+=(--build-arg "TORCH_INDEX_URL=${TORCH_INDEX_URL:?set this variable in the repository}")
          else
            arguments+=(--build-arg COMPILER=required)
          fi
          docker build --file images/Dockerfile --tag packtrain "${arguments[@]}" \
            --label "org.opencontainers.image.revision=$GITHUB_SHA" .

      - name: Publish
        if: github.ref_type == 'tag'
        env:
          IMAGE_REGISTRY: ${{ vars.IMAGE_REGISTRY }}
          IMAGE_REPOSITORY: ${{ vars.IMAGE_REPOSITORY }}
          REGISTRY_USERNAME: ${{ secrets.REGISTRY_USERNAME }}
          REGISTRY_PASSWORD: ${{ secrets.REGISTRY_PASSWORD }}
          SUFFIX: ${{ matrix.suffix }}
        run: |
          image="${IMAGE_REGISTRY:?}/${IMAGE_REPOSITORY:?}:${GITHUB_REF_NAME#v}$SUFFIX"
          trap 'docker logout "$IMAGE_REGISTRY"' EXIT
          docker login --username "${REGISTRY_USERNAME:?}" --password-stdin "$IMAGE_REGISTRY" <<<"${REGISTRY_PASSWORD:?}"
          docker tag packtrain "$image"
          docker push "$image"
