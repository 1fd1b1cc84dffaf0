// A boot sector. It enters 64-bit mode, turns the vector registers on, and calls the program that
// Bochs has loaded at 1 MiB.

        .code16
        cli
        xor     %ax, %ax
        mov     %ax, %ds
        mov     %ax, %es
        mov     $0x1000, %di            // Clear three page tables.
        mov     $0x3000, %cx
        rep stosb
        movl    $0x2003, 0x1000
        movl    $0x3003, 0x2000
        mov     $0x3000, %di            // Map the first GiB to itself, in pages of 2 MiB.
        mov     $0x83, %eax
1:      mov     %eax, (%di)
        add     $0x200000, %eax
        add     $8, %di
        cmp     $0x4000, %di
        jb      1b
        mov     $0x1000, %eax
        mov     %eax, %cr3
        mov     $0x40620, %eax          // PAE, SSE and XSAVE
        mov     %eax, %cr4
        mov     $0xc0000080, %ecx       // long mode
        rdmsr
        or      $0x100, %eax
        wrmsr
        lgdt    table
        mov     $0x80000033, %eax       // protection and paging
        mov     %eax, %cr0
        ljmp    $8, $2f

        .code64
2:      mov     $0xd, %eax              // Enable all the state of AVX and AVX-512 that there is.
        xor     %ecx, %ecx
        cpuid
        and     $0xe7, %eax
        xor     %ecx, %ecx
        xor     %edx, %edx
        xsetbv
        mov     $0x1000000, %esp
        mov     $0x100000, %eax
        call    *%rax

segments:
        .quad   0, 0x00209a0000000000
table:  .word   15
        .long   segments

        .org    510
        .word   0xaa55
