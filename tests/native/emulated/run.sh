#!/bin/sh
# Runs check_kernels.c on emulators, for the kernels that this machine may lack. On x86-64 Debian:
#   apt-get install qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross \
#       bochs bochs-term bochsbios vgabios
set -eu
here=$(cd "$(dirname "$0")" && pwd)
sources=$here/../../../src/alberti/runtime
work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
cd "$work"

build() { # COMPILER, then more flags and files
    "$@" -std=gnu11 -O3 -fno-math-errno -ffp-contract=off -Wall -Wextra -Werror -static \
        -iquote "$sources" "$here/check_kernels.c" "$sources"/kernels/*.c \
        "$sources/block.c" "$sources/kernel.c" "$sources/linear.c" "$sources/pack.c" -lm -lgcc
}

expect() { # PROCESSOR, then the kernels that it must have run; its output is in `log`
    processor=$1
    shift
    for kernel; do
        if ! grep -a -x -A1 -- "$kernel" log | grep -a -q -x agrees; then
            tail -n 20 log
            echo "$kernel failed on $processor" >&2
            exit 1
        fi
        echo "$kernel agrees with the plain kernel on $processor"
    done
}

on_bochs() { # PROCESSOR, KERNEL...
    cat >bochsrc <<END
cpu: model=$1, reset_on_triple_fault=0
megs: 512
floppya: 1_44=floppy, status=inserted
boot: floppy
vgaromimage: file=/usr/share/vgabios/vgabios.bin
optramimage1: file=part0, address=0x100000
optramimage2: file=part1, address=0x120000
port_e9_hack: enabled=1
display_library: term
sound: driver=dummy
log: bochs.log
END
    echo continue | TERM=vt100 timeout 120 "${BOCHS:-bochs}" -q -f bochsrc >log 2>&1 || true
    expect "$@"
}

build aarch64-linux-gnu-gcc -pthread -o arm "$sources/memory.c" "$sources/pool.c" "$sources/system/posix.c"
qemu-aarch64 -cpu neoverse-n1 ./arm >log
expect neoverse-n1 arm-dot
# An older processor must be offered nothing that it cannot run.
older=$(qemu-aarch64 -cpu cortex-a53 ./arm)
test -z "$older"

gcc -c "$here/boot.S" -o boot.o
ld -Ttext 0x7c00 -e 0x7c00 --oformat binary boot.o -o floppy
truncate -s 1440K floppy
build gcc -nostdlib -fno-pie -fno-stack-protector -Wl,--build-id=none -T "$here/program.ld" \
    -Wl,--no-warn-rwx-segments -e start -o program.elf "$here/bare_metal.c"
objcopy -O binary program.elf program
split -b 128K -d -a 1 program part # Bochs loads no more than this in one piece.
test ! -e part2
on_bochs tigerlake avx512-vnni avx512 avx2
if "${BOCHS:-bochs}" --help cpu 2>&1 | grep -q arrow_lake; then
    on_bochs arrow_lake avx-vnni
else
    echo "avx-vnni was not run: it needs Bochs 3.0 or later"
fi
