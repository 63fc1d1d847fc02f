# shellcheck shell=bash
# The part of ./dev for the C library and the bindings over it. Sourced, in the checkout's root.

EMBEDDING_PYTHON=$CACHE/embedding-python/bin/python3

# PySpark is published only as source. The pinned setuptools, installed first, builds it.
from_pypi_with_spark() {
    local prefix=$1 package wheels=() spark=()
    for package in "${@:2}"; do
        if [[ $package == pyspark==* ]]; then spark+=("$package"); else wheels+=("$package"); fi
    done
    from_pypi "$prefix" "${wheels[@]}"
    "$prefix/bin/pip" install --quiet --no-deps --no-build-isolation --no-compile --no-cache-dir \
        "${spark[@]}"
}

use_embedding() {
    use_tools
    use_java
    # shellcheck disable=SC2046 # One word for each package.
    install_once embedding-python from_pypi_with_spark $(grep -v '^#' tests/embedding/requirements.txt)
}

# A repository of its own, so that the jar is not installed into the developer's.
embedding_maven() {
    MAVEN_OPTS="-XX:TieredStopAtLevel=1 -XX:+UseSerialGC ${MAVEN_OPTS:-}" \
        mvn --batch-mode --quiet "-Dmaven.repo.local=$CACHE/embedding-maven" "$@"
}

# scratch_folder: set $scratch to a folder that lasts as long as the calling subshell.
scratch_folder() {
    scratch=$(mktemp -d)
    trap 'rm -rf "$scratch"' EXIT
}

# The jars of the binding's dependencies, once Maven has built it.
java_dependencies() {
    local group name version
    for group in net/java/dev/jna/jna com/google/code/gson/gson; do
        name=${group##*/}
        version=$(sed -n "/<artifactId>$name</{n;s/.*>\(.*\)<.*/\1/p;}" host/bindings/java/pom.xml)
        printf '%s:' "$CACHE/embedding-maven/$group/$version/$name-$version.jar"
    done
}

# compile_transfer FOLDER BINDING: Transfer.java, against the binding's jar or classes.
compile_transfer() {
    local hadoop
    hadoop=$(servers classpath)
    javac -Xlint:all -Werror -proc:none -cp "$2:$hadoop" -d "$1" tests/embedding/Transfer.java
}

# build_embedding FOLDER: with $HOWDAH_LIBRARY inside, the wheel in the new environment FOLDER/venv
# and the jar in Maven's repository. FOLDER/classpath holds the class path that runs Transfer.
build_embedding() {
    local folder=$1 jar
    use_embedding
    rm -rf "$folder"/{wheel,venv,jar,classes}
    "$EMBEDDING_PYTHON" -m pip wheel --quiet --no-deps --no-build-isolation \
        --wheel-dir "$folder/wheel" ./host/bindings/python
    python3 -m venv --without-pip "$folder/venv"
    "$EMBEDDING_PYTHON" -m pip --python "$folder/venv" install --quiet --no-index "$folder"/wheel/*.whl

    embedding_maven --file host/bindings/java "-Dhowdah.target=$folder/jar" install
    jar=$(echo "$folder"/jar/howdah-*[0-9].jar)
    compile_transfer "$folder/classes" "$jar"
    echo "$(java_dependencies)$jar:$folder/classes" >"$folder/classpath"
}

lint_embedding() (
    use_embedding
    scratch_folder
    shellcheck tests/embedding/dev.sh host/bindings/java/add-library.sh
    ruff check --quiet host/bindings/python tests/embedding
    ruff format --quiet --check host/bindings/python tests/embedding
    mypy --config-file host/bindings/python/pyproject.toml --strict \
        --python-executable "$EMBEDDING_PYTHON" --cache-dir "$CACHE/mypy-embedding" \
        host/bindings/python/src host/bindings/python/hatch_build.py
    embedding_maven --file host/bindings/java "-Dhowdah.target=$scratch" -Plint compile
    compile_transfer "$scratch/transfer" "$scratch/classes"
)

test_c() {
    local folder=$1/c
    if ! command -v valgrind >/dev/null; then
        provide valgrind valgrind=3.27.1
        PATH=$PATH:$CACHE/valgrind/bin
    fi
    mkdir -p "$folder"/{lib,warm,checked}
    ln -s "$HOWDAH_LIBRARY" "$folder/lib/libhowdah.so"
    gcc -std=c11 -g -Wall -Wextra -Werror -I host/bindings/c tests/embedding/c/embed.c \
        -L "$folder/lib" -Wl,-rpath,"$folder/lib" -lhowdah -o "$folder/embed"
    # Compiled plugins are cached by the processor's features, and valgrind shows fewer of those. So
    # the cache is filled under valgrind too, but without the checker, which is many times slower.
    valgrind --quiet --tool=none --fair-sched=yes \
        "$folder/embed" "$PWD/examples/orders.zip" "$folder/warm"
    valgrind --quiet --fair-sched=yes --error-exitcode=1 --leak-check=full \
        --show-leak-kinds=definite --errors-for-leak-kinds=definite \
        "$folder/embed" "$PWD/examples/orders.zip" "$folder/checked"
}

test_java() {
    cp -R tests/embedding/java "$1/consumer"
    embedding_maven --file "$1/consumer" test
}

test_python() {
    local site='import sysconfig; print(sysconfig.get_path("purelib"))' python=$1/venv/bin/python3
    # The new environment holds only the wheel. It borrows pytest and PySpark.
    "$EMBEDDING_PYTHON" -c "$site" >"$("$python" -c "$site")/tools.pth"
    HOWDAH_TRANSFER_CLASSPATH=$(<"$1/classpath") "$python" -m pytest --quiet -p no:cacheprovider \
        --basetemp "$1/pytest" tests/embedding/python "${@:2}"
}

# Writes FOLDER/foreign.toml, whose one plugin is built for another version of the contract.
configure_foreign_plugin() {
    local digest
    LC_ALL=C sed 's/@0\.1\.0/@0.9.0/g' host/cli/tests/fixtures/hostile.wasm >"$1/foreign.wasm"
    digest=$(sha256sum <"$1/foreign.wasm")
    echo "plugins.hostile = { path = 'foreign.wasm', sha256 = '${digest%% *}' }" >"$1/foreign.toml"
}

test_embedding() (
    : "${HOWDAH_LIBRARY:?}" "${HOWDAH_BIN:?}" "${HOWDAH_TEST_SERVERS:?}"
    export HOWDAH_LIBRARY HOWDAH_BIN HOWDAH_TEST_SERVERS HADOOP_USER_NAME=hdfs
    scratch_folder
    build_embedding "$scratch"
    export XDG_CACHE_HOME=$CACHE/embedding-plugins
    export XDG_STATE_HOME=$scratch/state XDG_DATA_HOME=$scratch/data
    configure_foreign_plugin "$scratch"
    export HOWDAH_FOREIGN_CONFIG=$scratch/foreign.toml
    test_c "$scratch"
    test_java "$scratch"
    test_python "$scratch"
)
