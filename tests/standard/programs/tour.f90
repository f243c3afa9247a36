! Is checkpointed with units open, one of them a scratch file.
program tour
  implicit none
  real(8), allocatable :: a(:, :)
  integer :: step, number, absent
  allocate (a(60, 60))
  call random_init(.true., .true.)
  call get_environment_variable("IDLEPOOL_IMAGE", status=absent)
  open (10, file="input", status="old", action="read")
  open (11, file="log", position="append")
  open (12, status="scratch")
  do step = 1, 20
    read (10, *) number
    call random_number(a)
    write (12, *) number
    flush (12)
    if (absent == 0) call kill(getpid(), 12)
    a = matmul(a, sin(a*number))
    write (11, "(z16)") sum(a)
    print *, step, maxval(a)
  end do
  rewind (12)
  read (12, *) number
  print *, number
end program
