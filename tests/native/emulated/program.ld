/* One flat image, with its entry first, for boot.S to call. */
SECTIONS {
    . = 0x100000;
    .image : { *(.entry) *(.text*) *(.rodata*) *(.data*) *(.got*) *(.bss*) *(COMMON) BYTE(0) }
    /DISCARD/ : { *(*) }
}
